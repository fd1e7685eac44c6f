package deputy

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sync/semaphore"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
)

// These bound the memory that one deputy's replies can take in the server.
const (
	largestReply = 16 << 20
	// mostValues bounds a reply once it is decoded, where a few bytes can become a hundred.
	mostValues = 1 << 19
	// longestError is in bytes.
	longestError = 4 << 10
)

var errTooLarge = errors.New("its reply is too large")

// send writes a frame: a 32-bit length, and that much JSON.
func send[T any](w io.Writer, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(data)), uint32(len(data))), data...))
	return err
}

// receive reads one frame and no more. Unless the sender is trusted, which a nil
// room says, the frame is bounded and holds its size of room while it is read.
func receive[T any](ctx context.Context, r io.Reader, room *semaphore.Weighted) (value T, err error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return value, err
	}
	size := int64(binary.BigEndian.Uint32(head[:]))
	if room != nil {
		if size > largestReply {
			return value, errTooLarge
		}
		if err := room.Acquire(ctx, size); err != nil {
			return value, err
		}
		defer room.Release(size)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return value, err
	}
	if room != nil && bytes.Count(data, []byte{','}) > mostValues {
		return value, errTooLarge
	}
	err = json.Unmarshal(data, &value)
	return value, err
}

// reply is a result as it crosses the socket.
type reply[T any] struct {
	Value   T      `json:",omitzero"`
	Error   string `json:",omitempty"`
	Refused bool   `json:",omitempty"`
}

func replyOf[T any](value T, err error) reply[T] {
	if err != nil {
		return reply[T]{Error: err.Error(), Refused: refuse.Is(err)}
	}
	return reply[T]{Value: value}
}

func (r reply[T]) err() error {
	if r.Error == "" {
		return nil
	}
	err := errors.New(clip(r.Error, longestError))
	if r.Refused {
		return refuse.Wrap(err)
	}
	return err
}

// clip shortens a deputy's text, and takes out what would steer the terminal of whoever reads it.
func clip(text string, longest int) string {
	if len(text) > longest {
		text = strings.ToValidUTF8(text[:longest], "") + "…"
	}
	return strings.Map(func(r rune) rune {
		if r != '\n' && job.Control(r) {
			return ' '
		}
		return r
	}, text)
}

// socketPair returns a connection and the file of its other end.
func socketPair() (*net.UnixConn, *os.File, error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	theirs := os.NewFile(uintptr(fds[1]), "deputy")
	ours, err := connOf(os.NewFile(uintptr(fds[0]), "deputy"))
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}

// connOf takes over a socket's file.
func connOf(file *os.File) (*net.UnixConn, error) {
	defer file.Close() //nolint:errcheck // the connection has its own copy
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("%s is not a Unix socket", file.Name()), conn.Close())
	}
	return socket, nil
}
