package server

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/home"
)

var unlogged = slog.New(slog.DiscardHandler)

func TestOnlyLoopbackGoesWithoutTLS(t *testing.T) {
	for _, c := range []struct {
		Network
		words string
	}{
		{Network{}, ""},
		{Network{Address: "127.0.0.1:0"}, ""},
		{Network{Address: "[::1]:1"}, ""},
		{Network{Address: "localhost:1"}, ""},
		{Network{Address: ":1", SelfSigned: true}, ""},
		{Network{Address: "0.0.0.0:1", Cert: "c", Key: "k"}, ""},
		{Network{Address: ":1"}, "needs TLS"},
		{Network{Address: "0.0.0.0:1"}, "needs TLS"},
		{Network{Address: "[::]:1"}, "needs TLS"},
		{Network{Address: "192.0.2.1:1"}, "needs TLS"},
		{Network{Address: "[::ffff:192.0.2.1]:1"}, "needs TLS"},
		{Network{Address: "7420"}, "HOST:PORT"},
		{Network{Address: ":1", Key: "k"}, "go together"},
		{Network{Address: ":1", SelfSigned: true, Cert: "c"}, "its own certificate"},
		{Network{Address: "127.0.0.1:1", Names: []string{"n"}}, "--tls-name"},
		{Network{SelfSigned: true}, "--listen"},
	} {
		if err := c.Check(); refuse.Is(err) != (c.words != "") || err != nil && !strings.Contains(err.Error(), c.words) {
			t.Errorf("%+v: %v", c.Network, err)
		}
	}
}

func TestRenewedCertificateIsServedOnceItIsWhole(t *testing.T) {
	dir := t.TempDir()
	n := Network{Address: "127.0.0.1:0", Cert: filepath.Join(dir, "c"), Key: filepath.Join(dir, "k")}
	oldCert, oldKey, oldErr := makeCertificate(nil)
	newCert, newKey, newErr := makeCertificate(nil)
	write := func(cert, key []byte) {
		if err := errors.Join(oldErr, newErr, os.WriteFile(n.Cert, cert, 0o600), os.WriteFile(n.Key, key, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	var self api.Server
	for _, bad := range [][2][]byte{{oldCert, newKey}, {nil, oldKey}, {oldCert[:200], oldKey}, {oldKey, oldCert}, {make([]byte, largestPEM+1), oldKey}} {
		write(bad[0], bad[1])
		if _, err := n.open(home.Home{}, &self, unlogged); !refuse.Is(err) {
			t.Fatalf("%.30q: %v", bad[0], err)
		}
	}
	write(oldCert, oldKey)
	listener, err := n.open(home.Home{}, &self, unlogged)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close() //nolint:errcheck // the test is over
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.Copy(io.Discard, conn) // the client reports a failure
			_ = conn.Close()
		}
	}()
	serves := func(when string, cert []byte) {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(cert)
		conn, err := tls.Dial("tcp", strings.TrimPrefix(self.URL, "https://"), &tls.Config{RootCAs: roots})
		if err != nil || conn.Close() != nil {
			t.Fatalf("%s: %v", when, err)
		}
	}
	serves("at first", oldCert)
	write(newCert, oldKey)
	serves("half-way", oldCert)
	write(newCert, newKey)
	serves("renewed", newCert)
	if err := errors.Join(os.Remove(n.Cert), syscall.Mkfifo(n.Cert, 0o600)); err != nil {
		t.Fatal(err)
	}
	serves("with a pipe in its place", newCert)
}

func TestSelfSignedCertificateLastsUntilItLacksAName(t *testing.T) {
	dir := t.TempDir()
	sign := func(names ...string) []byte {
		cert, key, err := selfSign(dir, names, unlogged)
		if err != nil {
			t.Fatal(err)
		}
		pair, err := tls.LoadX509KeyPair(cert, key)
		info, statErr := os.Stat(key)
		if err != nil || statErr != nil || !covers(pair.Leaf, names) || pair.Leaf.IsCA || info.Mode().Perm() != 0o600 {
			t.Fatalf("%v: %v, %v", names, err, statErr)
		}
		return pair.Certificate[0]
	}
	first := sign("gpu1.example", "192.0.2.1")
	if !bytes.Equal(first, sign("localhost", "192.0.2.1")) || bytes.Equal(first, sign("gpu2.example")) {
		t.Error("it is made anew at the wrong times")
	}
	if _, _, err := selfSign(dir, []string{"gpu1:7420"}, unlogged); !refuse.Is(err) {
		t.Errorf("a name with a port: %v", err)
	}
}
