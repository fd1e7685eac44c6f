package spool

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/croft/croft/internal/core/lease"
)

// A log record's payload is the stream (1 byte), the task and the attempt (4 each), and the output.
const (
	outputHeader = 9
	// MaxOutput is the most output in one record.
	MaxOutput     = 64 << 10
	largestOutput = outputHeader + MaxOutput
)

// Log holds what all of an allocation's tasks printed. They run one after
// another, so an attempt's output is a range of it. The file is made on first use.
type Log struct {
	dir    Dir
	out    atomic.Pointer[appender]
	buffer []byte
}

// NewLog returns the writer of the spool's log.
func (d Dir) NewLog() *Log { return &Log{dir: d} }

// Size is the position after the last record.
func (l *Log) Size() int64 {
	if out := l.out.Load(); out != nil {
		return out.size
	}
	return 0
}

// Append adds output.
func (l *Log) Append(task, attempt int, stream lease.Stream, data []byte) error {
	if l.out.Load() == nil {
		file, err := l.dir.create(logFile)
		if err != nil {
			return err
		}
		l.out.Store(&appender{file: file})
	}
	for len(data) > 0 {
		n := min(len(data), MaxOutput)
		record := append(append(l.buffer[:0], make([]byte, headerSize)...), byte(stream))
		record = binary.LittleEndian.AppendUint32(record, uint32(task))
		record = binary.LittleEndian.AppendUint32(record, uint32(attempt))
		record = append(record, data[:n]...)
		l.buffer, data = record, data[n:]
		seal(l.buffer)
		if err := l.out.Load().write(l.buffer); err != nil {
			return err
		}
	}
	return nil
}

// Sync puts the log on disk. It may be called while another goroutine appends.
func (l *Log) Sync() error {
	if out := l.out.Load(); out != nil {
		return out.Sync()
	}
	return nil
}

// ReadLog calls each for the output between two positions. With last above
// zero it starts about that many bytes before the end. Data is valid only during the call.
func (d Dir) ReadLog(from, to, last int64, each func(lease.Output) error) (err error) {
	if last > 0 {
		if from, err = d.seekLog(from, to, last); err != nil {
			return err
		}
	}
	return scan(d.path(logFile), from, to, largestOutput, func(payload []byte, next int64) error {
		if len(payload) < outputHeader {
			return fmt.Errorf("%w before byte %d", ErrDamaged, next)
		}
		return each(lease.Output{
			Stream:  lease.Stream(payload[0]),
			Task:    int(binary.LittleEndian.Uint32(payload[1:])),
			Attempt: int(binary.LittleEndian.Uint32(payload[5:])),
			Data:    payload[outputHeader:],
			Next:    next,
		})
	})
}

// seekLog finds, by its checksum, a record that starts at least last bytes before the end.
func (d Dir) seekLog(from, to, last int64) (int64, error) {
	const largestRecord = headerSize + largestOutput
	file, err := os.Open(d.path(logFile))
	if errors.Is(err, fs.ErrNotExist) {
		return from, nil
	} else if err != nil {
		return 0, err
	}
	defer file.Close() //nolint:errcheck // only read
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	guess := min(to, info.Size()) - last - largestRecord
	if guess <= from {
		return from, nil
	}
	window := make([]byte, 2*largestRecord)
	n, err := file.ReadAt(window, guess)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	for at := 0; at+headerSize <= n; at++ {
		if binary.LittleEndian.Uint32(window[at:]) > largestOutput {
			continue
		}
		err := scanRecords(bytes.NewReader(window[at:n]), 0, int64(n-at), largestOutput, func([]byte, int64) error { return errStop })
		if errors.Is(err, errStop) {
			return guess + int64(at), nil
		}
	}
	return from, nil
}
