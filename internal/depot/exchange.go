package depot

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/deputy"
	"github.com/croft/croft/internal/workspace"
)

// Request opens an Exchange. The call's body follows it, and the answer is a Verdict and then the reply.
type Request struct {
	Key  string
	Call attach.Call
}

// Verdict is an HTTP status, and for a failure its cause. It is one line of JSON.
type Verdict struct {
	Status int
	Error  string
}

// ReadVerdict reads no more than the reader's buffer holds.
func ReadVerdict(from *bufio.Reader) (v Verdict, err error) {
	line, err := from.ReadSlice('\n')
	if err == nil {
		err = json.Unmarshal(line, &v)
	}
	return v, err
}

func exchange(ctx context.Context, desk *deputy.Desk, ask Request) (func(*net.UnixConn), error) {
	address, err := homeOf(desk).StoreOf(ask.Key)
	if errors.Is(err, workspace.ErrExpired) && ask.Call.Writes() {
		return nil, refuse.Errorf("the key %.80q is not one that you reserved in the last day", ask.Key)
	} else if err != nil {
		return nil, err
	}
	store, err := attach.Open(address, os.Environ())
	return func(conn *net.UnixConn) {
		reply := &answer{to: conn}
		verdict := Verdict{Status: http.StatusOK}
		if err := store.Answer(ctx, ask.Key, ask.Call, conn, reply); err != nil {
			if verdict = (Verdict{ask.Call.Status(err), fmt.Sprintf("%.600s", err)}); refuse.Is(err) {
				verdict.Status = http.StatusBadRequest
			}
		}
		_ = reply.begin(verdict) // the server has gone
	}, err
}

// answer puts a verdict before the first that is written.
type answer struct {
	to    io.Writer
	begun bool
}

func (a *answer) begin(v Verdict) error {
	if a.begun {
		return nil
	}
	a.begun = true
	return json.NewEncoder(a.to).Encode(v)
}

func (a *answer) Write(p []byte) (int, error) {
	if err := a.begin(Verdict{Status: http.StatusOK}); err != nil {
		return 0, err
	}
	return a.to.Write(p)
}
