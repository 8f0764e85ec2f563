package controlplane

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// A leash kills programs when this process ends. envtest gives each its own
// process group, out of reach of Ctrl-C, and no signal handler covers a test
// timeout or SIGKILL. So each program gets a shell that reads a pipe which only
// this process holds open.
type leash struct {
	dir  string
	pipe *os.File
}

const wrapper = `#!/bin/sh
dir=$(dirname "$0")
if [ "$1" != --help ]; then
  (cat "$dir/leash"; kill -9 $$; sleep 0.2; rm -rf "$dir") </dev/null >/dev/null 2>&1 &
fi
exec '%s' "$@"
`

func newLeash(dir string) (*leash, error) {
	path := filepath.Join(dir, "leash")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, err
	}
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	return &leash{dir: dir, pipe: pipe}, err
}

// tie returns a script that runs program on the leash.
func (l *leash) tie(program string) (string, error) {
	if _, err := exec.LookPath(program); err != nil {
		return "", err
	}
	script := filepath.Join(l.dir, filepath.Base(program))
	quoted := strings.ReplaceAll(program, "'", `'\''`)
	return script, os.WriteFile(script, fmt.Appendf(nil, wrapper, quoted), 0o700)
}

func (l *leash) drop() { _ = l.pipe.Close() }
