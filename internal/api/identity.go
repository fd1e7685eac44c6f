package api

import (
	"context"
	"net"
	"net/http"
	"os"

	"github.com/croft/croft/internal/core/ledger"
)

type callerKey struct{}

// withCaller notes who is at the other end of a connection, if the kernel says.
func withCaller(ctx context.Context, conn net.Conn) context.Context {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return ctx
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return ctx
	}
	var uid uint32
	if controlErr := raw.Control(func(fd uintptr) { uid, err = peerUID(int(fd)) }); controlErr != nil || err != nil {
		return ctx
	}
	return context.WithValue(ctx, callerKey{}, ledger.Owner(uid))
}

// callerOf returns -1 for a caller who is not known.
func callerOf(req *http.Request) ledger.Owner {
	if caller, known := req.Context().Value(callerKey{}).(ledger.Owner); known {
		return caller
	}
	return -1
}

// ownerOnly backs up the socket's permissions: tasks run as this process's user, so nobody else may ask for any.
func ownerOnly(next http.Handler) http.HandlerFunc {
	owner := ledger.Owner(os.Geteuid())
	return func(w http.ResponseWriter, req *http.Request) {
		if callerOf(req) != owner {
			writeJSON(w, http.StatusForbidden, Problem{"this server answers only the user who runs it"})
			return
		}
		next.ServeHTTP(w, req)
	}
}
