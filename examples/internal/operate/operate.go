// Package operate has what the example controllers share: their common flags,
// their logger, their way to stop, and the installation of their own CRDs.
package operate

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
)

// Flags are the flags that every example controller has.
type Flags struct {
	Kubeconfig string
	Verbosity  int
}

// Register adds -kubeconfig and -v to a set.
func (f *Flags) Register(set *flag.FlagSet) {
	set.StringVar(&f.Kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: $KUBECONFIG, ~/.kube/config, then the Pod's service account)")
	set.IntVar(&f.Verbosity, "v", 0, "log `level`: 1 adds a line for each pass")
}

// Config finds the cluster as kubectl does, or else from inside a Pod. It sets
// no client-side rate limit: the server's priority and fairness does that better.
func (f *Flags) Config() (*rest.Config, error) {
	config, err := f.clientConfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster found: set KUBECONFIG or -kubeconfig, or run in a Pod")
	}
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	return config, nil
}

// Namespace is that of the kubeconfig's context, or else of the Pod, or else "default".
func (f *Flags) Namespace() (string, error) {
	namespace, _, err := f.clientConfig().Namespace()
	return namespace, err
}

func (f *Flags) clientConfig() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.Kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
}

// Run calls run with the cluster's config and a context that holds a logger
// and ends on SIGTERM or an interrupt. A second signal kills the process.
// What run returns after a signal is no failure.
func (f *Flags) Run(run func(ctx context.Context, config *rest.Config) error) error {
	config, err := f.Config()
	if err != nil {
		return err
	}
	log := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.Level(-f.Verbosity)}))
	klog.SetLogger(log)
	ctx, stop := signal.NotifyContext(logr.NewContext(context.Background(), log), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop)
	if err := run(ctx, config); ctx.Err() == nil {
		return err
	}
	log.Info("Stopped")
	return nil
}
