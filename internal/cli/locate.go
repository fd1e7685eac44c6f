package cli

import (
	"context"
	"crypto/x509"
	"net"
	"os"
	"strings"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/format/yamldoc"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/server"
)

// The variables that name a server, and say who its caller is.
const (
	serverVariable    = "CROFT_SERVER"
	tokenVariable     = "CROFT_TOKEN"
	tokenFileVariable = "CROFT_TOKEN_FILE"
	caFileVariable    = "CROFT_CA_FILE"
)

// whereabouts is where the server is.
type whereabouts struct {
	api.Endpoint
	// home is set for a server whose home is this user's, and which a command starts if need be.
	home *home.Home
}

// locate finds the server that the environment names.
func locate() (whereabouts, error) {
	if address := os.Getenv(serverVariable); address != "" {
		e, err := namedEndpoint(address)
		return whereabouts{Endpoint: e}, err
	}
	h, err := home.Find()
	dial := func(ctx context.Context) (net.Conn, error) { return server.Connect(ctx, h) }
	return whereabouts{api.Endpoint{Dial: dial}, &h}, err
}

func namedEndpoint(address string) (api.Endpoint, error) {
	e, err := api.ParseEndpoint(address)
	if err != nil {
		return e, refuse.Errorf("%s: %w", serverVariable, err)
	} else if !e.Networked() { // the kernel says who calls
		return e, nil
	}
	if e.Token, err = findToken(); err != nil {
		return e, err
	}
	if path := os.Getenv(caFileVariable); path != "" {
		data, err := yamldoc.ReadFile(path)
		if err != nil {
			return e, refuse.Errorf("%s: %w", caFileVariable, err)
		}
		if e.Roots = x509.NewCertPool(); !e.Roots.AppendCertsFromPEM(data) {
			return e, refuse.Errorf("%s: %s holds no certificate in PEM form", caFileVariable, path)
		}
	}
	return e, nil
}

func findToken() (string, error) {
	token, from := strings.TrimSpace(os.Getenv(tokenVariable)), tokenVariable
	if path := os.Getenv(tokenFileVariable); token == "" && path != "" {
		data, err := yamldoc.ReadFile(path)
		if err != nil {
			return "", refuse.Errorf("%s: %w", tokenFileVariable, err)
		}
		if token, from = strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff")), path; token == "" {
			return "", refuse.Errorf("%s: %s is empty", tokenFileVariable, path)
		}
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", refuse.Errorf("%s holds more than a token, which is one word of ASCII", from)
	}
	return token, nil
}
