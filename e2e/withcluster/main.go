// Command withcluster runs a command against a throwaway control plane, by
// adding "-kubeconfig FILE" to its arguments.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/bulkhead/bulkhead/e2e/controlplane"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "withcluster:", err)
		os.Exit(1)
	}
}

func run(args []string) (err error) {
	if len(args) == 0 {
		return errors.New("usage: withcluster COMMAND [ARG]")
	}
	fmt.Fprintln(os.Stderr, "Starting kube-apiserver and etcd on loopback")
	plane, err := controlplane.Start(controlplane.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, plane.Stop()) }()

	cmd := exec.Command(args[0], append(args[1:], "-kubeconfig", plane.Admin.Kubeconfig)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}
