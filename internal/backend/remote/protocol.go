// Package remote runs a backend on another machine. The server starts a copy of
// croft there, the agent, through any shell that it can reach, and calls it by
// HTTP/2 over that shell's standard input and output. The agent listens on no
// port, never calls the server, and keeps nothing in memory that matters: tasks
// go on without it, and the next connection starts another.
package remote

import (
	"io"
	"net"
	"net/http"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
)

// Command is the first argument that makes croft an agent.
const Command = "agent"

const (
	// protocol changes whenever an agent of another build could misread a call.
	protocol = 3
	// readyWord starts the agent's first line, and the protocol's number and its folder follow.
	readyWord = "croft-ready"
	baseURL   = "http://agent"
	// quietWatch is the longest that a watch is held open, and so how far a copy of a log may lag.
	quietWatch = 5 * time.Second
)

// The calls, by their paths.
const (
	surveyCall  = "/survey"
	admitCall   = "/admit"
	previewCall = "/preview"
	examineCall = "/examine"
	startCall   = "/start"
	sendCall    = "/send"
	watchCall   = "/watch"
	logCall     = "/log"
	releaseCall = "/release"
	removeCall  = "/remove"
	attendCall  = "/attend"
	entrustCall = "/entrust"
)

// Ages stand for times, since the two clocks need not agree.
type surveyRequest struct {
	Fleet  farm.Fleet
	MaxAge time.Duration
}

type surveyReply struct {
	backend.Survey
	Age time.Duration
}

type admitRequest struct {
	Fleet farm.Fleet
	Spec  job.Spec
}

type sendRequest struct {
	Ref    backend.Ref
	Orders []lease.Order
}

// placeRequest asks for an allocation's journal or log from a position on.
type placeRequest struct {
	Ref  backend.Ref
	From int64
}

type watchReply struct {
	backend.Report
	// Quiet says that the watch ran out with nothing to report.
	Quiet   bool
	LogSize int64
	Now     time.Time
}

type removeRequest struct {
	Job job.ID
	// Keys are the job's in the attachment store.
	Keys []string
}

type nothing struct{}

// connection ends one that has answered no ping for half a minute, at both ends.
func connection() (*http.Protocols, *http.HTTP2Config) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	// Each allocation keeps a watch open.
	return &protocols, &http.HTTP2Config{MaxConcurrentStreams: 1 << 16, SendPingTimeout: 15 * time.Second, PingTimeout: 20 * time.Second}
}

// pipeConn passes off a pair of pipes as a network connection. Pings stand in for deadlines.
type pipeConn struct {
	io.Reader
	io.Writer
	close func() error
}

func (c pipeConn) Close() error                   { return c.close() }
func (pipeConn) LocalAddr() net.Addr              { return &net.UnixAddr{Net: "pipe"} }
func (pipeConn) RemoteAddr() net.Addr             { return &net.UnixAddr{Net: "pipe"} }
func (pipeConn) SetDeadline(time.Time) error      { return nil }
func (pipeConn) SetReadDeadline(time.Time) error  { return nil }
func (pipeConn) SetWriteDeadline(time.Time) error { return nil }
