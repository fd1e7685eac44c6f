package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/lease"
)

// longestLine is how much of an unfinished line is held back.
const longestLine = 64 << 10

// prefixFlag is --prefix, which is on by default on a terminal.
type prefixFlag struct {
	cmd   *cobra.Command
	value bool
}

func (f *prefixFlag) addTo(cmd *cobra.Command) {
	f.cmd = cmd
	cmd.Flags().BoolVar(&f.value, "prefix", false, "start each line of a sweep's output with its task's parameters (default: on a terminal)")
}

func (f *prefixFlag) wanted(a *app) bool {
	return f.value || !f.cmd.Flags().Changed("prefix") && a.screen.terminal
}

// printer writes tasks' output. That of a sweep goes a whole line at a time, so that tasks do not cut into each other.
type printer struct {
	*app
	// results and errors take the tasks' standard output and error.
	results, errors io.Writer
	settings        api.Settings
	sweep, prefix   bool
	// tail, if not nil, takes the output instead, until endTail.
	tail *lastLines

	partial map[source]*api.Output
	// attempts has the latest attempt seen of each retried task.
	attempts map[int]int
	// midLine is set while the last thing written has no line end.
	midLine bool
}

// source is where output comes from, one attempt after another.
type source struct {
	log    int64
	stream lease.Stream
}

func (a *app) newPrinter(settings api.Settings, sweep, prefix bool) *printer {
	return &printer{
		app: a, results: a.out, errors: a.out, settings: settings, sweep: sweep, prefix: sweep && prefix,
		partial: map[source]*api.Output{}, attempts: map[int]int{},
	}
}

func (p *printer) print(out api.Output) error {
	if out.Attempt > 1 && p.attempts[out.Task] != out.Attempt && p.tail == nil && !p.midLine {
		p.attempts[out.Task] = out.Attempt
		p.notef("task %d, attempt %d", out.Task, out.Attempt)
	}
	if !p.sweep {
		return p.write(out.Stream, out.Data)
	}
	from := source{out.Log, out.Stream}
	if held := p.partial[from]; held != nil {
		delete(p.partial, from)
		if held.Task == out.Task && held.Attempt == out.Attempt {
			out.Data = append(held.Data, out.Data...)
		} else if err := p.endLine(*held); err != nil {
			return err
		}
	}
	if whole := bytes.LastIndexByte(out.Data, '\n') + 1; whole < len(out.Data) && len(out.Data)-whole < longestLine {
		rest := out
		rest.Data, out.Data = bytes.Clone(out.Data[whole:]), out.Data[:whole]
		p.partial[from] = &rest
	}
	return p.printLines(out)
}

// endLine prints a task's unfinished last line, and keeps the next task's output off it.
func (p *printer) endLine(out api.Output) error {
	out.Data = append(out.Data, '\n')
	return p.printLines(out)
}

func (p *printer) printLines(out api.Output) error {
	if !p.prefix {
		return p.write(out.Stream, out.Data)
	}
	label := cmp.Or(paramsText(p.settings.Params(out.Task)), fmt.Sprint("task ", out.Task))
	label = p.screen.paint(dim, "["+shorten(printable(label), widestColumn)+"]") + " "
	var lines []byte
	for line := range bytes.Lines(out.Data) {
		// Of a progress bar that redraws itself, only the last state would be seen.
		line = bytes.TrimRight(line, "\r\n")
		line = line[bytes.LastIndexByte(line, '\r')+1:]
		lines = append(append(append(lines, label...), line...), '\n')
	}
	return p.write(out.Stream, lines)
}

func (p *printer) write(stream lease.Stream, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if p.tail != nil {
		p.tail.add(data)
		return nil
	}
	p.midLine = data[len(data)-1] != '\n'
	to := p.results
	if stream == lease.Stderr {
		to = p.errors
	}
	if to != io.Writer(p.out) { // keep the two streams in order
		if err := p.out.Flush(); err != nil {
			return err
		}
	}
	_, err := to.Write(data)
	return err
}

// endTail writes the last lines of what has come so far. Later output is written as it comes.
func (p *printer) endTail() error {
	tail := p.tail
	if p.tail = nil; tail == nil {
		return nil
	}
	return p.write(lease.Stdout, tail.bytes())
}

// finish writes all that has been held back.
func (p *printer) finish() error {
	if err := p.endLines(); err != nil {
		return err
	}
	return p.endTail()
}

// endLines writes the lines that never ended.
func (p *printer) endLines() error {
	held := slices.SortedFunc(maps.Values(p.partial), func(a, b *api.Output) int {
		return cmp.Or(cmp.Compare(a.Task, b.Task), cmp.Compare(a.Next, b.Next))
	})
	clear(p.partial)
	for _, out := range held {
		if err := p.endLine(*out); err != nil {
			return err
		}
	}
	return nil
}

// lastLines keeps the end of a text.
type lastLines struct {
	count int
	text  []byte
	// trimAt is the length at which the start is next dropped.
	trimAt int
}

// budget is the output to ask for, allowing for long lines.
func (l *lastLines) budget() int64 { return int64(l.count)*(4<<10) + longestLine }

func (l *lastLines) add(data []byte) {
	if l.text = append(l.text, data...); len(l.text) > l.trimAt {
		l.text = append(l.text[:0], l.bytes()...)
		l.trimAt = 2*len(l.text) + longestLine
	}
}

func (l *lastLines) bytes() []byte {
	if l.count == 0 {
		return nil
	}
	start := len(bytes.TrimSuffix(l.text, []byte("\n")))
	for range l.count {
		if start = bytes.LastIndexByte(l.text[:start], '\n'); start < 0 {
			break
		}
	}
	return l.text[start+1:]
}

// replay prints a stream that is not followed, where one attempt's output ends before the next begins.
type replay struct {
	*printer
	task, attempt int
}

func (r *replay) Output(out api.Output) error {
	if out.Task != r.task || out.Attempt != r.attempt {
		if err := r.endLines(); err != nil {
			return err
		}
		r.task, r.attempt = out.Task, out.Attempt
	}
	return r.print(out)
}

func (r *replay) Progress(api.Job) error { return r.finish() }
func (r *replay) Idle() error            { return nil }
