package device

import (
	"syscall"

	"github.com/croft/croft/internal/core/unit"
)

// toolAttributes puts a tool in its own process group, and ends it if croft is killed.
func toolAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// systemMemory returns the machine's RAM, or 0 if that is unknown.
func systemMemory() unit.Bytes {
	var info syscall.Sysinfo_t
	if syscall.Sysinfo(&info) != nil {
		return 0
	}
	return unit.Bytes(info.Totalram) * unit.Bytes(info.Unit)
}
