package workload

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// usageOf is zero for a process that has ended.
func usageOf(pid int) (usage Usage) {
	// The id is that of clock_getcpuclockid(3), which is finer than the ticks in /proc.
	var cpu unix.Timespec
	if unix.ClockGettime(int32(^pid<<3|2), &cpu) == nil {
		usage.CPU = time.Duration(cpu.Nano())
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(peak, &usage.PeakRSS)
	usage.PeakRSS *= 1024
	return usage
}
