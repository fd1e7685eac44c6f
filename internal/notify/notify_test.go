package notify

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/store"
)

// Nothing here is dialled.
func TestCheck(t *testing.T) {
	for refused, hosts := range map[bool][]string{
		true: {
			"169.254.169.254", "169.254.0.1:8080", "[fe80::1]", "[::ffff:169.254.169.254]", "[64:ff9b::a9fe:a9fe]", "[fd00:ec2::254]", "[fd20:ce::254]",
			"100.100.100.200", "168.63.129.16", "192.0.0.192", "Metadata.Google.Internal.", "0.0.0.0", "[::]", "224.0.0.1", "255.255.255.255",
		},
		false: {"hooks.example.com", "127.0.0.1:9", "[::1]", "10.0.0.1", "100.100.100.201", "[fd00::1]", "192.0.2.1"},
	} {
		for _, host := range hosts {
			if err := Check(job.Webhook("http://" + host + "/s3cret")); (err != nil) != refused || strings.Contains(fmt.Sprint(err), "s3cret") {
				t.Errorf("%s: %v", host, err)
			}
		}
	}
}

func TestPostChecksTheAddressThatANameHas(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer server.Close()
	r := Request{URL: job.Webhook(strings.Replace(server.URL, "127.0.0.1", "localhost", 1))}
	if got := post(t.Context(), r, netip.Addr.IsLoopback); got != (Result{Error: errAddress.Error(), Final: true}) || calls.Load() != 0 {
		t.Errorf("with loopback barred: %+v after %d calls", got, calls.Load())
	}
	if got := Post(t.Context(), r); got != (Result{}) || calls.Load() != 1 {
		t.Errorf("with loopback allowed: %+v after %d calls", got, calls.Load())
	}
}

func TestPost(t *testing.T) {
	status := func(code int, header ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if len(header) > 0 {
				w.Header().Set(header[0], header[1])
			}
			w.WriteHeader(code)
		}
	}
	for name, c := range map[string]struct {
		handle http.HandlerFunc
		want   Result
	}{
		"accepted": {func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			if user, password, _ := req.BasicAuth(); user+password+req.Method+req.Header.Get("X-Croft-Delivery")+string(body) != "mepwPOSTid{}" {
				w.WriteHeader(http.StatusBadRequest)
			}
		}, Result{}},
		"endless": {func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 4096))
			}
		}, Result{}},
		"moved":   {status(307, "Location", "/s3cret"), Result{Error: "it answered 307 Temporary Redirect, and redirects are not followed", Final: true}},
		"gone":    {status(404), Result{Error: "it answered 404 Not Found", Final: true}},
		"broken":  {status(500), Result{Error: "it answered 500 Internal Server Error"}},
		"busy":    {status(429, "Retry-After", "7"), Result{Error: "it answered 429 Too Many Requests", Wait: 7 * time.Second}},
		"verbose": {status(200, "Padding", strings.Repeat("x", 2*largestHeader)), Result{Error: "it gave no HTTP reply"}},
		"echoing": {func(w http.ResponseWriter, req *http.Request) {
			_, _ = io.ReadAll(req.Body)
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = fmt.Fprintf(conn, "POST %s\r\n\r\n", req.URL)
			_ = conn.Close()
		}, Result{Error: "it gave no HTTP reply"}},
	} {
		server := httptest.NewServer(c.handle)
		hook := job.Webhook(strings.Replace(server.URL, "//", "//me:pw@", 1) + "/s3cret")
		if got := Post(t.Context(), Request{URL: hook, ID: "id", Body: []byte("{}")}); got != c.want {
			t.Errorf("%s: %+v, not %+v", name, got, c.want)
		}
		server.Close()
	}
}

func TestPostGivesUpOnSilenceAndStrangers(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() }))
	defer silent.Close()
	if got := Post(ctx, Request{URL: job.Webhook(silent.URL)}); got != (Result{Error: "it did not answer in time"}) {
		t.Errorf("silence: %+v", got)
	}
	stranger := httptest.NewUnstartedServer(http.NotFoundHandler())
	stranger.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	stranger.StartTLS()
	defer stranger.Close()
	if got := Post(t.Context(), Request{URL: job.Webhook(stranger.URL)}); got != (Result{Error: "its certificate is not trusted"}) {
		t.Errorf("an unknown certificate: %+v", got)
	}
}

func TestAttemptsAreBounded(t *testing.T) {
	start := time.Unix(0, 0)
	d, now := store.Delivery{State: store.Pending}, start
	for d = after(d, Result{Error: "no"}, now); d.State == store.Pending; d = after(d, Result{Error: "no"}, now) {
		now = d.NextAt
	}
	if took := now.Sub(start); d.State != store.Undelivered || d.Attempts != 15 || took.Round(time.Minute) != 57*time.Minute {
		t.Errorf("%+v after %s", d, took)
	}
	for asked, want := range map[time.Duration]time.Duration{0: time.Second, time.Minute: time.Minute, 9 * time.Hour: longestPause} {
		if got := after(store.Delivery{}, Result{Error: "busy", Wait: asked}, start).NextAt.Sub(start); got != want {
			t.Errorf("asked to wait %s, it waits %s", asked, got)
		}
	}
}

func TestAHungWebhookHoldsUpNoOther(t *testing.T) {
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "db"), false)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close() //nolint:errcheck // it is thrown away
	const jobs = 2 * perOwner
	var changes store.Changes
	for id := job.ID(1); id <= jobs; id++ {
		j := ledger.New(id, 0, job.Spec{Steps: make([]job.Step, 1)}, nil, time.Now())
		hook := map[bool]job.Webhook{true: "http://hung", false: "http://well"}[id < jobs]
		changes.Jobs, changes.Submissions = append(changes.Jobs, j), append(changes.Submissions, store.Submission{Job: j, Webhook: hook})
		changes.Notices = append(changes.Notices, store.Notice{ID: id.String(), Job: j.Summary})
	}
	changes.Removed = []job.ID{jobs} // which does not take its notice back
	if err := db.Commit(changes); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var hung atomic.Int32
	Courier{Store: db, Log: slog.New(slog.DiscardHandler), Send: func(ctx context.Context, _ ledger.Owner, url job.Webhook, _ store.Notice) Result {
		if url == "http://well" {
			stop()
			return Result{}
		}
		hung.Add(1)
		<-ctx.Done()
		return Result{Error: "cut short"}
	}}.Run(ctx, nil)
	left, err := db.Parcels(0)
	if err != nil || len(left) != jobs-1 || left[0].Attempts != 0 || hung.Load() != perWebhook {
		t.Errorf("%d parcels are left, and %d were under way: %v", len(left), hung.Load(), err)
	}
	if kept, err := db.Deliveries(jobs); err != nil || len(kept) > 0 {
		t.Errorf("the removed job has %+v: %v", kept, err)
	}
}

var live = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[<>@#\[\]\n]|:/|\.\pL`) })

func FuzzQuote(f *testing.F) {
	for _, seed := range []string{"<!channel> <@U1>", "@everyone", "` [here](https://evil.example) `", "www.example.com\nnext", strings.Repeat("a.", 3000)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := quote(text); live().MatchString(got) || strings.Count(got, "`") != 2 || len([]rune(got)) > 2*longestQuote+3 {
			t.Errorf("%q", got)
		}
	})
}

// FuzzWebhook holds croft's own reading of a URL to the one that sends it.
func FuzzWebhook(f *testing.F) {
	for _, seed := range []string{"https://hooks.example.com/T0/B0/x?y=%20#z", "HTTP://u:p%40@[::1]:80", "http://a/@b", "http://a?@b", "ftp://a", "http://a:0", "http://a/%zz"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		hook, err := job.ParseWebhook(text)
		if err != nil || hook == "" || Check(hook) != nil {
			return
		}
		u, _ := url.Parse(string(hook))
		if want := u.Scheme + "://" + u.Host + "/********"; !strings.EqualFold(string(hook.Masked()), want) || hook.Masked().Masked() != hook.Masked() {
			t.Errorf("%q is masked as %q, not %q", hook, hook.Masked(), want)
		}
	})
}
