package server

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"strconv"

	"golang.org/x/net/netutil"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/home"
)

// mostConnections keeps strangers from using up the files that the socket and the tasks need.
const mostConnections = 4096

// Network says how to serve over TCP.
type Network struct {
	// Address is HOST:PORT, or empty for not at all.
	Address string
	// Cert and Key are the absolute paths of PEM files.
	Cert, Key string
	// SelfSigned keeps a certificate in the home, for this machine's names and addresses and for Names.
	SelfSigned bool
	Names      []string
}

func (n Network) secure() bool { return n.SelfSigned || n.Cert != "" }

// Check refuses settings that are incomplete, or would send tokens over a network in the clear.
func (n Network) Check() error {
	switch {
	case n.Address == "" && (n.secure() || n.Key != ""):
		return refuse.Errorf("the TLS flags go with --listen ADDRESS")
	case n.SelfSigned && n.Cert+n.Key != "":
		return refuse.Errorf("--tls-self-signed makes its own certificate, so leave out --tls-cert and --tls-key")
	case (n.Cert == "") != (n.Key == ""):
		return refuse.Errorf("--tls-cert and --tls-key go together")
	case len(n.Names) > 0 && !n.SelfSigned:
		return refuse.Errorf("--tls-name goes with --tls-self-signed")
	case n.Address == "":
		return nil
	}
	_, err := n.resolve()
	return err
}

func (n Network) resolve() (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", n.Address)
	if err != nil {
		return nil, refuse.Errorf("--listen: %w; write HOST:PORT, as in 127.0.0.1:7420 or :7420", err)
	}
	if !address.IP.IsLoopback() && !n.secure() {
		return nil, refuse.Errorf("--listen %s is not on loopback, so it needs TLS; add --tls-cert FILE --tls-key FILE, or --tls-self-signed", n.Address)
	}
	return address, nil
}

// open binds the address, and notes it in self.
func (n Network) open(h home.Home, self *api.Server, log *slog.Logger) (net.Listener, error) {
	address, err := n.resolve()
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(n.Address) // it has just been resolved
	if address.IP == nil || address.IP.IsUnspecified() {
		host = self.Host
	}
	if n.SelfSigned {
		if n.Cert, n.Key, err = selfSign(h.Certificates(), append([]string{host}, n.Names...), log); err != nil {
			return nil, fmt.Errorf("--tls-self-signed: %w", err)
		}
	}
	certificate := &certificateFiles{cert: n.Cert, key: n.Key, log: log}
	if n.secure() {
		if err := certificate.load(); err != nil {
			return nil, refuse.Wrap(err)
		}
	}
	family := "tcp"
	if address.IP.To4() != nil { // or 0.0.0.0 would take IPv6 too
		family = "tcp4"
	}
	bound, err := net.ListenTCP(family, address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	listener, scheme := netutil.LimitListener(bound, mostConnections), "http"
	if n.secure() {
		listener, scheme = tls.NewListener(listener, &tls.Config{GetCertificate: certificate.get, MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}}), "https"
	}
	self.Listen = bound.Addr().String()
	self.URL = scheme + "://" + net.JoinHostPort(host, strconv.Itoa(bound.Addr().(*net.TCPAddr).Port))
	log.Info("listening", "address", self.Listen, "url", self.URL)
	return listener, nil
}
