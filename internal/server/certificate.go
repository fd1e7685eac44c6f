package server

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const largestPEM = 1 << 20

// certificateFiles serves what two files hold at each handshake, so that a renewal needs no restart.
type certificateFiles struct {
	cert, key string
	log       *slog.Logger

	mu              sync.Mutex
	current         *tls.Certificate
	certPEM, keyPEM []byte
	// complaint is the last one logged.
	complaint string
}

func (c *certificateFiles) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.load(); err == nil {
		c.complaint = ""
	} else if err.Error() != c.complaint { // as between the writing of one file and the other
		c.complaint = err.Error()
		c.log.Warn("keeping the certificate in use", "why", c.complaint)
	}
	return c.current, nil
}

func (c *certificateFiles) load() error {
	certPEM, err := readPEM(c.cert)
	if err != nil {
		return fmt.Errorf("--tls-cert: %w", err)
	}
	keyPEM, err := readPEM(c.key)
	if err != nil {
		return fmt.Errorf("--tls-key: %w", err)
	}
	if c.current != nil && bytes.Equal(certPEM, c.certPEM) && bytes.Equal(keyPEM, c.keyPEM) {
		return nil
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return fmt.Errorf("%s and %s are not a certificate and its unencrypted key, in PEM: %w", c.cert, c.key, err)
	}
	c.current, c.certPEM, c.keyPEM = &pair, certPEM, keyPEM
	if until := pair.Leaf.NotAfter; until.Before(time.Now()) {
		c.log.Warn("the certificate has expired, and clients will refuse it", "file", c.cert, "at", until)
	} else {
		c.log.Info("using a certificate", "file", c.cert, "until", until)
	}
	return nil
}

func readPEM(path string) ([]byte, error) {
	// Opening a pipe would block, and it could not be read again.
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > largestPEM {
		return nil, fmt.Errorf("%s is not a plain file of at most 1 MiB", path)
	}
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return data, err
}
