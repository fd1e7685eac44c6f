package api

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/croft/croft/internal/backup"
)

const tarMedia = "application/x-tar"

func (r routes) backupRoutes() []route {
	return []route{writes("POST /v1/backup", "Stream a copy of the server's state", admins, tarMedia, r.backup).query("with_secret_key")}
}

func (r routes) backup(w http.ResponseWriter, req *http.Request) error {
	if r.Backups == nil {
		return backup.Refusal()
	}
	w.Header().Set("Content-Type", tarMedia)
	label := backup.Label{Host: r.Self.Host, Version: r.Self.Version, SecretKey: req.URL.Query().Has("with_secret_key")}
	return r.Backups.Take(req.Context(), label, w)
}

// mindBackups has removals wait for a backup that is being taken. In a home that is one, it refuses every change.
func (r routes) mindBackups(table []route) []route {
	harmless := []string{"POST /v1/jobs/{job}/stream", "POST /v1/jobs/{job}/files/{call}", "POST /v1/ui", "POST /v1/shutdown"}
	for i, rt := range table {
		switch {
		case r.Inert && !strings.HasPrefix(rt.pattern, "GET ") && !slices.Contains(harmless, rt.pattern):
			table[i].handle = func(http.ResponseWriter, *http.Request) error { return backup.Refusal() }
		case r.Backups != nil && strings.HasPrefix(rt.pattern, "DELETE /v1/jobs/"):
			table[i].handle = func(w http.ResponseWriter, req *http.Request) error {
				done, err := r.Backups.Removing(req.Context())
				if err != nil {
					return err
				}
				defer done()
				return rt.handle(w, req)
			}
		}
	}
	return table
}

// Backup opens the stream that backup.Save writes out.
func (c *Client) Backup(ctx context.Context, withSecretKey bool) (io.ReadCloser, error) {
	path := "backup"
	if withSecretKey {
		path += "?with_secret_key"
	}
	return send[none](ctx, c, http.MethodPost, path, nil)
}
