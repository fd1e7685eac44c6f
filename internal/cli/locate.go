package cli

import (
	"context"
	"crypto/x509"
	"io/fs"
	"net"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/backup"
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
	if socket := home.SystemSocket(); os.Getenv("CROFT_HOME") == "" && isSocket(socket) {
		return whereabouts{Endpoint: api.SocketEndpoint(socket)}, nil
	}
	h, err := home.Find()
	if h.Guest {
		return whereabouts{Endpoint: api.SocketEndpoint(h.Socket)}, nil
	}
	dial := func(ctx context.Context) (net.Conn, error) { return server.Connect(ctx, h) }
	return whereabouts{api.Endpoint{Dial: dial}, &h}, err
}

func isSocket(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Type() == fs.ModeSocket
}

// homeThere opens the home that the server uses for this user, for what can be done only on the server's machine.
// With own, that must be the server's own home.
func (a *app) homeThere(ctx context.Context, what string, own bool) (home.Home, error) {
	w, err := a.whereabouts()
	switch {
	case err != nil:
		return home.Home{}, err
	case w.home != nil && backup.Is(w.home.Dir): // it has the original's id
		return home.Home{}, backup.Refusal()
	case w.home != nil:
		return *w.home, nil
	case w.Networked():
		return home.Home{}, refuse.Errorf("%s works only on the server's machine; run it there, without %s", what, serverVariable)
	}
	place, err := a.client.Place(ctx)
	if err != nil {
		return home.Home{}, err
	} else if own && place.Guest {
		return home.Home{}, refuse.Errorf("%s uses the server's own credentials; run it as root", what)
	}
	return home.Open(place.Home)
}

// pricesHome is the folder whose prices offers and cost use. It says so if the server has others.
func (a *app) pricesHome() (home.Home, error) {
	dir, err := home.Own()
	if err != nil {
		return home.Home{}, err
	}
	if w, err := a.whereabouts(); err == nil && w.home == nil {
		a.notef("these are your own prices, for offers and cost; plan uses the server's, which change when this is run in its CROFT_HOME")
	}
	return home.Open(dir)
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
		data, err := readNamedBy(caFileVariable)
		if err != nil {
			return e, err
		}
		if e.Roots = x509.NewCertPool(); !e.Roots.AppendCertsFromPEM(data) {
			return e, refuse.Errorf("%s: %s holds no certificate in PEM form", caFileVariable, path)
		}
	}
	return e, nil
}

// readNamedBy reads the text file whose path is in a variable.
func readNamedBy(variable string) ([]byte, error) {
	path := os.Getenv(variable)
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, refuse.Errorf("%s: %s is a folder; name the file", variable, path)
	}
	data, err := yamldoc.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		return nil, refuse.Errorf("%s: %w", variable, err)
	}
	return data, nil
}

func findToken() (string, error) {
	token, from := strings.TrimSpace(os.Getenv(tokenVariable)), tokenVariable
	if path := os.Getenv(tokenFileVariable); token == "" && path != "" {
		data, err := readNamedBy(tokenFileVariable)
		if err != nil {
			return "", err
		}
		if token, from = strings.TrimSpace(string(data)), path; token == "" {
			return "", refuse.Errorf("%s: %s is empty", tokenFileVariable, path)
		}
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", refuse.Errorf("%s holds more than a token, which is one word of ASCII", from)
	}
	return token, nil
}
