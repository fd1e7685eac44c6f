package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/croft/croft/internal/core/job"
)

const (
	// PostTime bounds one attempt, from looking up the name to the reply's status.
	PostTime      = 10 * time.Second
	largestHeader = 64 << 10
)

// Request is one attempt at a delivery.
type Request struct {
	URL  job.Webhook
	ID   string
	Body []byte
}

// Result is how it went.
type Result struct {
	// Error is empty for success. It has nothing of the URL, nor any text from the other end.
	Error string
	// Final says that another attempt would fail alike, and Wait how long the other end asked to be left alone.
	Final bool
	Wait  time.Duration
}

// Post makes an attempt as this process's account. It follows no redirect, and reads no reply's body.
func Post(ctx context.Context, r Request) Result { return post(ctx, r, barred) }

func post(ctx context.Context, r Request, barred func(netip.Addr) bool) Result {
	ctx, cancel := context.WithTimeout(ctx, PostTime)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, string(r.URL), bytes.NewReader(r.Body))
	if err != nil || Check(r.URL) != nil {
		return Result{Error: "its URL is refused", Final: true}
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "croft")
	req.Header.Set("X-Croft-Delivery", r.ID)
	if user := req.URL.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	// The check is of the address being dialled, so a name cannot resolve one way for it and another for the connection.
	dialer := net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		if at, err := netip.ParseAddrPort(address); err != nil || barred(at.Addr()) {
			return errAddress
		}
		return nil
	}}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: dialer.DialContext, TLSHandshakeTimeout: PostTime,
		DisableKeepAlives: true, MaxResponseHeaderBytes: largestHeader,
	}
	defer transport.CloseIdleConnections()
	reply, err := transport.RoundTrip(req)
	if err != nil {
		return failure(err)
	}
	_ = reply.Body.Close() // the status says all
	return judge(reply)
}

// failure uses its own words, since an error may quote a reply that quotes the URL.
func failure(err error) Result {
	var (
		name        *net.DNSError
		certificate *tls.CertificateVerificationError
		errno       syscall.Errno
	)
	switch {
	case errors.Is(err, errAddress):
		return Result{Error: errAddress.Error(), Final: true}
	case errors.As(err, &name):
		return Result{Error: "its name could not be looked up"}
	case errors.As(err, &certificate):
		return Result{Error: "its certificate is not trusted"}
	case errors.Is(err, context.DeadlineExceeded):
		return Result{Error: "it did not answer in time"}
	case errors.As(err, &errno):
		return Result{Error: errno.Error()}
	}
	return Result{Error: "it gave no HTTP reply"}
}

func judge(reply *http.Response) Result {
	status := reply.StatusCode
	r := Result{Error: strings.TrimSpace(fmt.Sprintf("it answered %d %s", status, http.StatusText(status)))}
	switch {
	case status/100 == 2:
		return Result{}
	case status/100 == 3:
		r.Error, r.Final = r.Error+", and redirects are not followed", true
	case status/100 == 5 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests:
		seconds, _ := strconv.ParseUint(reply.Header.Get("Retry-After"), 10, 16)
		r.Wait = time.Duration(seconds) * time.Second
	default:
		r.Final = true
	}
	return r
}
