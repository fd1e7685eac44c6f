package server

import (
	"net"
	"os"
)

// Readiness returns a function that tells systemd, if it started this process, that the server answers.
// Call it before starting other processes, which are not to know systemd's socket.
func Readiness() func() {
	const variable = "NOTIFY_SOCKET"
	socket := os.Getenv(variable)
	_ = os.Unsetenv(variable) // it fails only on Windows
	return func() {
		if socket == "" {
			return
		}
		// If systemd does not hear, it says so itself.
		if conn, err := net.Dial("unixgram", socket); err == nil {
			_, _ = conn.Write([]byte("READY=1"))
			_ = conn.Close()
		}
	}
}
