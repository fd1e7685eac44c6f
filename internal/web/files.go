package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io"
	"net/http"
	"path"
	"strings"
	"time"
)

// filesPath is where the folder static is served.
const filesPath = "/ui/"

var (
	//go:embed static
	static embed.FS
	//go:embed login/login.html
	loginPage string
	//go:embed login/login.js
	loginScript string
	//go:embed login/login.css
	loginStyle string
	//go:embed static/style/base.css
	baseStyle string
	//go:embed static/icon.svg
	icon []byte
)

func serveFile(w http.ResponseWriter, req *http.Request) {
	name := strings.TrimPrefix(req.URL.Path, filesPath)
	if name == "/" {
		name = "index.html"
	}
	data, err := static.ReadFile("static/" + name)
	if err != nil || req.Method != http.MethodGet && req.Method != http.MethodHead {
		problem(w, http.StatusNotFound, "the dashboard has no such file")
		return
	}
	h := w.Header()
	h.Set("Content-Security-Policy", commonPolicy+"; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'")
	h.Set("Content-Type", mediaType(name))
	h.Set("Cache-Control", "private, no-cache")
	h.Set("ETag", `"`+digest(data)+`"`)
	http.ServeContent(w, req, name, time.Time{}, bytes.NewReader(data))
}

// mediaType does not ask the system's table, which may be wrong about scripts and takes memory to load.
func mediaType(name string) string {
	switch path.Ext(name) {
	case ".js":
		return "text/javascript; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	}
	return "text/html; charset=utf-8"
}

// serveLogin answers 401, to a browser with a page that needs no other file.
func serveLogin(w http.ResponseWriter, req *http.Request) {
	if !strings.Contains(req.Header.Get("Accept"), "text/html") {
		problem(w, http.StatusUnauthorized, needsLogin)
		return
	}
	style, h := baseStyle+loginStyle, w.Header()
	h.Set("Content-Security-Policy", commonPolicy+"; script-src 'sha256-"+digest([]byte(loginScript))+"'; style-src 'sha256-"+digest([]byte(style))+"'; img-src data:; connect-src 'self'")
	h.Set("Content-Type", mediaType(".html"))
	h.Set("WWW-Authenticate", "Bearer")
	w.WriteHeader(http.StatusUnauthorized)
	parts := strings.NewReplacer("/*style*/", style, "/*script*/", loginScript, "{icon}", "data:image/svg+xml;base64,"+base64.StdEncoding.EncodeToString(icon))
	_, _ = io.WriteString(w, parts.Replace(loginPage)) // the caller has gone
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.StdEncoding.EncodeToString(sum[:])
}
