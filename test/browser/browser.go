// Package browser drives the installed Chromium, cut off from everything but loopback.
package browser

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// patience only bounds what has already failed.
const patience = 90 * time.Second

// ErrMissing means that Chromium is not installed.
var ErrMissing = errors.New("chromium is not on PATH")

// Browser is a Chromium with a profile of its own, and one tab.
type Browser struct {
	ctx  context.Context
	stop func()

	mu                 sync.Mutex
	problems, requests []string
}

// Start starts Chromium, with any further switches.
func Start(extra ...chromedp.ExecAllocatorOption) (*Browser, error) {
	path, err := exec.LookPath("chromium")
	if err != nil {
		return nil, ErrMissing
	}
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.Headless, chromedp.DisableGPU, chromedp.NoDefaultBrowserCheck, chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("password-store", "basic"), chromedp.WindowSize(1280, 800),
	}
	for _, name := range []string{
		"disable-background-networking", "disable-component-update", "disable-sync", "disable-quic", "no-first-run",
		"no-proxy-server", "disable-dev-shm-usage", "disable-extensions", "disable-breakpad",
	} {
		options = append(options, chromedp.Flag(name, true))
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), append(options, extra...)...)
	b := &Browser{}
	ctx, cancel := chromedp.NewContext(allocator, chromedp.WithListener(b.note))
	b.ctx, b.stop = ctx, func() { cancel(); release() }
	if err := chromedp.Do(ctx); err != nil {
		b.stop()
		return nil, fmt.Errorf("starting %s: %w", path, err)
	}
	return b, nil
}

// Close ends Chromium and removes its profile.
func (b *Browser) Close() {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	_ = chromedp.Cancel(ctx) // stop kills one that would not leave
	b.stop()
}

func (b *Browser) note(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requests = append(b.requests, e.Request.URL)
	case *runtime.EventExceptionThrown:
		details, _ := json.Marshal(e.ExceptionDetails) // it was read from JSON
		b.problems = append(b.problems, string(details))
	case *runtime.EventConsoleAPICalled:
		b.problems = append(b.problems, "console."+string(e.Type))
	case *log.EventEntryAdded:
		if e.Entry.Level == "error" {
			b.problems = append(b.problems, e.Entry.Text+" "+e.Entry.URL)
		}
	}
}

// Problems returns the console's errors since it was last called.
func (b *Browser) Problems() (problems []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	problems, b.problems = b.problems, nil
	return problems
}

// Requests returns the address of every request so far.
func (b *Browser) Requests() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests)
}

// Run acts in the tab, and gives the result.
func Run[T any](b *Browser, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

// Do acts in the tab.
func (b *Browser) Do(steps ...chromedp.Action[chromedp.Void]) error {
	_, err := Run(b, chromedp.Steps(steps...))
	return err
}

// Call sends the tab a command of the DevTools protocol.
func Call[P, R any](b *Browser, command cdp.Command[P, R], params P) (R, error) {
	return Run(b, func(ctx context.Context, _ *chromedp.Target) (R, error) { return chromedp.Call(ctx, command, params) })
}

// Visit loads an address afresh, as if it were typed. It does not wait for the page, which may go on to another.
func (b *Browser) Visit(address string) error {
	if err := b.Do(chromedp.Navigate("about:blank")); err != nil {
		return err
	}
	_, err := Call(b, page.Navigate, page.NavigateParams{URL: address})
	return err
}

// Eval gives the value of an expression, or of the promise that it is.
func Eval[T any](b *Browser, expression string) (T, error) {
	return Run(b, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Until waits for an expression to hold, through any number of page loads.
func (b *Browser) Until(expression string) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		holds, err := Eval[bool](b, "Boolean("+expression+")")
		if holds {
			return nil
		} else if time.Now().After(deadline) {
			shown, _ := Eval[string](b, `location.href + "\n" + document.body.innerText.slice(0, 3000)`) // it only adds to the error
			return errors.Join(fmt.Errorf("gave up waiting until %s, at %s", expression, shown), err)
		}
	}
}

// Quote writes text as a JavaScript string.
func Quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}
