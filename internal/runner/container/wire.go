package container

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/runner/proctree"
)

// operation is what the runner asks of the helper. Each names a method of
// proctree's Group or Process, and those of Process are for the latest action.
type operation string

const (
	opOpen               operation = "open"
	opLookPath           operation = "look-path"
	opStart              operation = "start"
	opExited             operation = "exited"
	opSample             operation = "sample"
	opCPU                operation = "cpu-time"
	opSignal             operation = "signal"
	opAlive              operation = "alive"
	opFinish             operation = "finish"
	opEnvironmentsAlive  operation = "environments-alive"
	opSignalEnvironments operation = "signal-environments"
)

// request comes with standard input, output and error if it is to start an action.
type request struct {
	Op       operation       `json:"op"`
	Config   proctree.Config `json:"config,omitzero"`
	Umask    int             `json:"umask,omitempty"`
	Args     []job.Text      `json:"args,omitempty"`
	Env      []job.Text      `json:"env,omitempty"`
	Dir      job.Text        `json:"dir,omitempty"`
	Role     proctree.Role   `json:"role,omitempty"`
	Signal   syscall.Signal  `json:"signal,omitempty"`
	Terminal bool            `json:"terminal,omitempty"`
}

// reply comes with the ExitFD of an action that has started.
type reply struct {
	Errno  syscall.Errno   `json:"errno,omitempty"`
	Yes    bool            `json:"yes,omitempty"`
	Number int64           `json:"number,omitempty"`
	Texts  []job.Text      `json:"texts,omitempty"`
	Result proctree.Result `json:"result,omitzero"`
	// Stopping says that the engine has asked the container to stop.
	Stopping bool `json:"stopping,omitempty"`
}

const (
	// largestMessage allows for the most arguments and variables that Linux takes, escaped.
	largestMessage = 64 << 20
	mostFiles      = 3
	headerSize     = 4
	// answerTime is how long the helper may stay silent, as in a paused container, before it counts as gone.
	answerTime = time.Minute
)

// send writes a message's length, with the files, and then the message.
func send[T request | reply](conn *net.UnixConn, message T, files ...int) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	var rights []byte
	if len(files) > 0 {
		rights = unix.UnixRights(files...)
	}
	data := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	n, _, err := conn.WriteMsgUnix(data, rights, nil)
	if err == nil && n < len(data) {
		_, err = conn.Write(data[n:])
	}
	return err
}

// receive returns files that the caller must close, and none with an error.
func receive[T request | reply](conn *net.UnixConn) (message T, files []int, err error) {
	header, rights := make([]byte, headerSize), make([]byte, unix.CmsgSpace(mostFiles*4))
	n, rightsSize, _, _, err := conn.ReadMsgUnix(header, rights)
	if err != nil {
		return message, nil, err
	}
	controls, _ := unix.ParseSocketControlMessage(rights[:rightsSize])
	for i := range controls {
		passed, _ := unix.ParseUnixRights(&controls[i])
		files = append(files, passed...)
	}
	if err = readBody(conn, header, n, &message); err != nil {
		closeFiles(files)
		return message, nil, err
	}
	return message, files, nil
}

// readBody goes on from the first n bytes of the header.
func readBody[T request | reply](conn io.Reader, header []byte, n int, message *T) error {
	if _, err := io.ReadFull(conn, header[n:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(header)
	if size > largestMessage {
		return fmt.Errorf("a message of %d bytes is too long", size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(conn, body); err != nil {
		return err
	}
	return json.Unmarshal(body, message)
}

func closeFiles(files []int) {
	for _, fd := range files {
		_ = unix.Close(fd) // pipes and process handles lose nothing
	}
}

// errnoOf keeps what tells a missing program from one that may not be run.
func errnoOf(err error) syscall.Errno {
	errno := syscall.EINVAL
	if err == nil {
		return 0
	}
	_ = errors.As(err, &errno)
	return errno
}
