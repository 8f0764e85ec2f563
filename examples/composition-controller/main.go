// Command composition-controller serves a part of Crossplane's
// apiextensions.crossplane.io/v1 with Bulkhead.
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/bulkhead/bulkhead/examples/composition-controller/compose"
	"github.com/bulkhead/bulkhead/examples/internal/operate"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "composition-controller:", err)
		os.Exit(1)
	}
}

func run() error {
	var common operate.Flags
	common.Register(flag.CommandLine)
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}
	return common.Run(compose.Run)
}
