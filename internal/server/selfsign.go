package server

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/refuse"
)

const selfSignedYears = 10

// selfSign returns the files of the home's own certificate. Clients hold copies of it,
// so it is made anew only if it has expired or lacks one of names.
func selfSign(dir string, names []string, log *slog.Logger) (cert, key string, err error) {
	cert, key = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	if old, err := tls.LoadX509KeyPair(cert, key); err == nil && covers(old.Leaf, names) && time.Now().Before(old.Leaf.NotAfter) {
		return cert, key, nil
	}
	certPEM, keyPEM, err := makeCertificate(names)
	if err != nil {
		return "", "", err
	}
	// A crash between the writes leaves files that do not match, which the next start replaces.
	err = errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(key, keyPEM, 0o600), os.WriteFile(cert, certPEM, 0o600), os.Chmod(cert, 0o644), os.Chmod(dir, 0o755))
	if err == nil {
		log.Info("made a certificate; give each client a copy, named by CROFT_CA_FILE", "file", cert)
	}
	return cert, key, err
}

func covers(certificate *x509.Certificate, names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return certificate.VerifyHostname(name) != nil })
}

// makeCertificate makes one that is no authority, so that trusting it trusts nothing else.
func makeCertificate(names []string) (certPEM, keyPEM []byte, err error) {
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "croft"}, NotBefore: now.Add(-24 * time.Hour), NotAfter: now.AddDate(selfSignedYears, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, BasicConstraintsValid: true,
	}
	all := slices.Concat(names, ownNames())
	slices.Sort(all)
	for _, name := range slices.Compact(all) {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if name != "" && strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789.-_") == "" {
			template.DNSNames = append(template.DNSNames, name)
		} else if slices.Contains(names, name) {
			return nil, nil, refuse.Errorf("%.64q is neither a host's name nor an address; give it with no scheme or port", name)
		}
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return nil, nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), err
}

// ownNames are those by which this machine is likely to be reached.
func ownNames() []string {
	host, _ := os.Hostname()
	names := []string{host, "localhost", "127.0.0.1", "::1"}
	addresses, _ := net.InterfaceAddrs() // --tls-name can give them
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			names = append(names, network.IP.String())
		}
	}
	return names
}
