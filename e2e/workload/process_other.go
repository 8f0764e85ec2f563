//go:build !linux

package workload

import "syscall"

func endWithParent() *syscall.SysProcAttr { return nil }

func usageOf(int) Usage { return Usage{} }
