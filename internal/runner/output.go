package runner

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/runner/spool"
)

const (
	// tailSize is how much of an attempt's last output is kept for finding its cause.
	tailSize = 16 << 10
	// spareDisk is left free, so that a task which prints without end cannot stop the queue.
	spareDisk = 16 * unit.MiB
	// checkDiskEvery is the output between looks at the free space.
	checkDiskEvery = unit.MiB
	// drainLimit bounds a drain, in reads, against an environment's server that never stops printing.
	drainLimit = 32
)

// output copies what processes print into the log. Its pipes last as long as
// the runner, so an action is over when its process is, whoever else holds them.
type output struct {
	dir     spool.Dir
	log     *syncedLog
	stdin   *os.File
	streams []*stream
	secrets [][]byte
	buffer  []byte
	// hear is given each line that may be a message, before the line is logged.
	hear func(line string)
	// aside, if set, is given all that is logged.
	aside func([]byte)

	task, attempt int
	tail          []byte
	unchecked     unit.Bytes
	dropped       unit.Bytes
	dropCause     error
}

type stream struct {
	pipe
	id    lease.Stream
	lines lineFinder
	mask  masker
}

func openOutput(dir spool.Dir, ctx job.Context, hear func(string)) (*output, error) {
	o := &output{dir: dir, log: &syncedLog{Log: dir.NewLog()}, secrets: secretsOf(ctx), hear: hear}
	var err error
	o.stdin, err = os.Open(os.DevNull)
	return o, err
}

// open returns new pipes for standard output and error.
func (o *output) open() ([2]*stream, error) {
	var pair [2]*stream
	for i, id := range []lease.Stream{lease.Stdout, lease.Stderr} {
		p, err := openPipe()
		if err != nil {
			return pair, err
		}
		pair[i] = &stream{pipe: p, id: id, mask: masker{secrets: o.secrets}}
		o.streams = append(o.streams, pair[i])
	}
	return pair, nil
}

// begin labels the output that follows.
func (o *output) begin(task, attempt int) {
	o.task, o.attempt, o.tail, o.dropped = task, attempt, o.tail[:0], 0
}

// copy reads a stream once, and reports whether there was anything.
func (o *output) copy(s *stream) bool {
	if o.buffer == nil {
		o.buffer = make([]byte, spool.MaxOutput)
	}
	n, _ := unix.Read(s.read, o.buffer)
	if n > 0 {
		s.lines.find(o.buffer[:n], o.hear, func(data []byte) { o.write(s.id, s.mask.filter(data)) })
	}
	return n > 0
}

// drain copies all that has been printed so far.
func (o *output) drain() {
	for _, s := range o.streams {
		for range drainLimit {
			if !o.copy(s) {
				break
			}
		}
		o.write(s.id, s.mask.filter(s.lines.flush(o.hear)))
		o.write(s.id, s.mask.flush())
	}
}

// hide masks a secret in all output from now on. One of several lines may be printed a line at a time.
func (o *output) hide(secret string) {
	for _, text := range append(strings.FieldsFunc(secret, func(r rune) bool { return r == '\n' || r == '\r' }), secret) {
		known := slices.ContainsFunc(o.secrets, func(s []byte) bool { return string(s) == text })
		if strings.TrimSpace(text) != "" && !known {
			o.secrets = append(o.secrets, []byte(text))
		}
	}
	slices.SortFunc(o.secrets, longestFirst)
	for _, s := range o.streams {
		s.mask.secrets = o.secrets
	}
}

// notef puts a line of croft's own in the log.
func (o *output) notef(format string, args ...any) {
	mask := masker{secrets: o.secrets}
	o.write(lease.Stderr, mask.replace(fmt.Appendf(nil, "croft: "+format+"\n", args...), false))
}

func (o *output) write(id lease.Stream, data []byte) {
	if len(data) == 0 {
		return
	}
	if o.aside != nil {
		o.aside(data)
	}
	o.tail = append(o.tail, data[max(0, len(data)-tailSize):]...)
	if extra := len(o.tail) - tailSize; extra > tailSize {
		o.tail = append(o.tail[:0], o.tail[extra:]...)
	}
	err := o.checkDisk(len(data))
	if err == nil {
		err = o.log.Append(o.task, o.attempt, id, data)
	}
	if err != nil {
		// The task goes on: its result may be worth more than its log.
		o.dropped, o.dropCause = o.dropped+unit.Bytes(len(data)), err
	}
	o.log.dirty.Store(true)
}

func (o *output) checkDisk(adding int) error {
	if o.unchecked += unit.Bytes(adding); o.unchecked < checkDiskEvery {
		return nil
	}
	var fs unix.Statfs_t
	if unix.Statfs(string(o.dir), &fs) == nil && fs.Blocks > 0 && unit.Bytes(fs.Bavail)*unit.Bytes(fs.Bsize) < spareDisk {
		return unix.ENOSPC
	}
	o.unchecked = 0
	return nil
}

// loss describes the output that the attempt's log lacks, or is empty.
func (o *output) loss() string {
	if o.dropped == 0 {
		return ""
	}
	cause := o.dropCause.Error()
	if errors.Is(o.dropCause, unix.ENOSPC) || errors.Is(o.dropCause, unix.EDQUOT) {
		cause = "the disk is full"
	}
	return fmt.Sprintf("%s of output is missing from the log: %s", o.dropped, cause)
}
