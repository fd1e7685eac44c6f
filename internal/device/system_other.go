//go:build !linux

package device

import (
	"syscall"

	"github.com/croft/croft/internal/core/unit"
)

// toolAttributes puts a tool in its own process group.
func toolAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// systemMemory is unknown here: the GPUs that share the machine's RAM all run Linux.
func systemMemory() unit.Bytes { return 0 }
