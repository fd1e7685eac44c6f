package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/test/browser"
)

const hostile = `<img src=x onerror=window.pwned=1><b id=pwned>`

func TestDashboardPages(t *testing.T) {
	u := newUser(t, `cards: "A100-40GB:2", cpus: 8, sharing: mig`)
	b := u.browse()
	b.logIn()
	b.goTo("jobs", "No jobs yet")

	u.write("said", hostile+"\n\x1b[31mred\x1b[0m \x1b]8;;http://evil.example/\x07link\n10%\r100%\r\nopenjd_status: "+hostile+"\n")
	u.submit("cat said; "+gate("a")+"; seq 30000; echo the end", "--name", hostile, "--gpu-mem", "9GB")
	u.hold("whole", "--gpu", "1")
	u.submit("true", "--name", "sweep", "--gpu", "2", "--each", "i=1..1000000")
	u.ok("run", "--name", "few", "--each", "i=1..3", "--", "sh", "-c", "echo printed $i")
	u.croft("run", u.diamond("true", "true"))

	pages := [][2]string{
		{"farm", "1g.10gb"}, {"jobs", "sweep"}, {"jobs/1", "red link"}, {"jobs/3", "Why 1,000,000 tasks wait"}, {"jobs/4", "printed 3"},
		{"jobs/5", "after left, right"}, {"spend", "By person"}, {"prices", "Cheapest"}, {"prices/offers?gpu=H100:8", "8 × H100"}, {"nowhere", "no such page"},
	}
	for _, width := range []int64{360, 1280} {
		u.must(b.Do(chromedp.EmulateViewport(width, 740)))
		for _, page := range pages {
			b.goTo(page[0], page[1])
			b.holds(`document.documentElement.scrollWidth <= document.documentElement.clientWidth && "` + page[0] + `"`)
			b.holds(elements(".panel") + `.every(p => p.scrollWidth <= p.clientWidth) && "nothing is cut off in ` + page[0] + `"`)
			b.holds(`!window.pwned && !` + element("#page img"))
		}
	}

	b.goTo("farm", hostile)
	share := inPage[float64](b, element(`.piece[href="#/jobs/1"]`)+`.offsetWidth / `+element(".slots")+`.offsetWidth`)
	equal(u, "eighths of the card that a 10 GB slice is drawn on", fmt.Sprintf("%.1f", 8*share), "2.0")

	b.goTo("jobs/1", "Use over time")
	b.sees("#log", "100%")
	equal(u, "the log", inPage[string](b, elements("#log > :not(.remark)")+`.slice(0, 3).map(l => l.textContent).join("|")`), hostile+"|red link|100%")
	b.sees("figure", "Memory")
	b.holds(`getSelection().selectAllChildren(` + element("h1 .name") + `) ?? (window.before = ` + element(".figures") + `.textContent)`)
	b.until(element(".figures") + `.textContent != window.before`)
	equal(u, "the selection after an update", inPage[string](b, "String(getSelection())"), hostile)
	u.open("a")
	b.sees("#log", "the end")
	b.holds(element("#log") + `.children.length < 2010`)
	b.sees("#log .remark", "croft logs 1")

	b.goTo("jobs/3", "950,000–999,999")
	for _, last := range []string{"998,000–999,999", "999,900–999,999", "999,995–999,999"} {
		b.click(".band:last-of-type")
		b.sees(".band", last)
	}
	b.goTo("jobs/4", "printed 1")
	b.click(".band:nth-of-type(2)")
	b.until(element("#log") + `.textContent == "printed 2"`)

	b.goTo("prices?model=Qwen/Qwen3-4B&method=qlora&millions=30", "Cheapest")
	cheapest := decode[[]struct {
		Total float64 `json:"total_cost"`
	}](u, "cost", "--model", "Qwen/Qwen3-4B", "--method", "qlora", "--tokens", "30M", "--all")[0].Total
	b.sees(".figure", fmt.Sprintf("$%.2f in", cheapest))
	b.sees(".scatter text", "Fastest")
	b.onlyRefused()

	b.goTo("prices?model="+u.dir, "is not built in")
	b.goTo("jobs/99", "99")
	b.onlyRefused("400", "404")
	b.stayedHome()

	b.holds(`import("/ui/terminal.js").then(({Terminal}) => {
		const t = new Terminal(), bytes = new TextEncoder().encode("\x1b[1;32mé€\x1b[0m\x1b]0;title\x1b\\ ok\r\n1\r2\n" + "x".repeat(5000));
		for (const byte of bytes) t.write({task: 0, attempt: 1, stream: 1}, Uint8Array.of(byte));
		return t.lines.map(l => l.text).join("|") == "é€ ok|2|" + "x".repeat(2000) + "…";
	})`)
	b.holds(`(() => { try { document.body.innerHTML = "<b>" } catch { return true } })()`)
}

func TestDashboardByKeyboard(t *testing.T) {
	u := newUser(t, "")
	u.submit("echo attempt $CROFT_ATTEMPT; "+gate("train"), "--name", "train")
	u.ok("run", "--name", "other", "--", "true")
	b := u.browse()
	b.logIn()

	b.press("?")
	b.sees("dialog", "Keyboard shortcuts")
	b.press(kb.Escape + "gj")
	b.sees(".row", "other")
	// As one event, so that the page can keep the key from being typed.
	_, err := browser.Call(b.Browser, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	u.must(err)
	b.press("RAI")
	b.until(elements(".row") + ".length == 1")
	b.press(kb.Escape + "j")
	u.ok("run", "--name", "train-again", "--", "true")
	b.sees(".row", "train-again")
	b.holds(`document.activeElement.getAttribute("href") == "#/jobs/1"`)
	b.press(kb.Enter)
	b.sees("#log", "attempt 1")

	b.press("c")
	b.sees("dialog", "Cancel train?")
	b.press(kb.Enter) // the safe answer has the focus
	b.until("!" + element("dialog[open]"))
	b.tabTo("#cancel")
	equal(u, "after going back", u.show("1").Cancelling || u.show("1").State != job.Running, false)
	b.press(kb.Enter)
	b.tabTo("dialog .primary")
	b.press(kb.Enter)
	u.reaches("1", job.Cancelled)
	b.sees("h1", "Cancelled")
	b.press("r")
	b.tabTo("dialog .primary")
	b.press(kb.Enter)
	b.sees("#log", "attempt 2")
	equal(u, "after the retry", u.show("1").State, job.Running)
	b.onlyRefused()

	// A headless tab is never hidden, so the page is told that it is.
	setHidden := `Object.defineProperty(document, "hidden", {value: %v, configurable: true}) && document.dispatchEvent(new Event("visibilitychange"))`
	b.holds(fmt.Sprintf(setHidden, true))
	u.open("train")
	u.reaches("1", job.Succeeded)
	u.eventually("the page asks for nothing", func() bool {
		before := len(b.Requests())
		time.Sleep(2 * time.Second) // longer than it waits between requests
		return len(b.Requests()) == before
	})
	b.holds(fmt.Sprintf(setHidden, false))
	b.sees("h1", "Succeeded")

	u.ok("shutdown")
	b.sees("#offline", "does not answer")
	u.ok("ui", "--no-open", "--port", b.address[strings.LastIndex(b.address, ":")+1:])
	b.sees("h1", "Log in")
}

func TestDashboardLogins(t *testing.T) {
	u := newUser(t, "")
	u.hold("victim")
	b := u.browse()

	// The browser is a script that notes its arguments, as anyone could with ps.
	u.write("opener", "#!/bin/sh\necho \"$@\" >args.tmp; mv args.tmp args\n")
	u.must(os.Chmod(u.path("opener"), 0o755))
	u.env = append(u.env, "BROWSER="+u.path("opener"), "HOME="+u.dir)
	link := strings.TrimSpace(u.ok("ui"))
	address, code, _ := strings.Cut(link, "/login#code=")
	u.eventually("the browser starts", func() bool { return u.read("args") != "" })
	file := strings.TrimSpace(u.read("args"))
	info, err := os.Stat(file)
	u.must(err)
	equal(u, "the code is in the arguments", strings.Contains(file, code), false)
	equal(u, "the file's mode", info.Mode().Perm(), 0o600)
	u.must(b.Visit("file://" + file))
	b.sees("h1", "Farm")

	var cookie atomic.Value
	neighbour := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		cookie.Store(req.Header.Get("Cookie"))
		fmt.Fprintf(w, `<!doctype html><h1>Neighbour</h1><form method=post action="%s/v1/jobs/1/cancel"></form><a href="%[1]s/#/jobs/1">link</a>`, address)
	}))
	defer neighbour.Close()
	key := inPage[string](b, `localStorage["croft.session"]`)
	u.must(b.Visit(neighbour.URL))
	b.sees("h1", "Neighbour")
	before := len(b.Requests())
	// Even with the key, which it cannot really have.
	b.holds(`Promise.allSettled([{mode: "no-cors"}, {headers: {"Croft-Session": ` + browser.Quote(key) + `}}].map(how =>
		fetch(document.forms[0].action, {method: "POST", credentials: "include", ...how})))`)
	b.holds(`new Promise(onload => document.body.append(Object.assign(document.createElement("iframe"), {src: document.links[0].href, onload})))`)
	equal(u, "a frame loads the dashboard", strings.Contains(strings.Join(b.Requests()[before:], " "), "/ui/"), false)
	b.holds(`!document.forms[0].submit()`)
	b.sees("body", "needs a token")
	// Another port gets the cookie, which opens the files alone.
	for path, want := range map[string]int{"/ui/main.js": http.StatusOK, "/v1/jobs": http.StatusUnauthorized} {
		req, err := http.NewRequest(http.MethodGet, address+path, nil)
		u.must(err)
		req.Header.Set("Cookie", cookie.Load().(string))
		reply, err := http.DefaultClient.Do(req)
		u.must(err)
		u.must(reply.Body.Close())
		equal(u, path+" with the cookie", reply.StatusCode, want)
	}
	victim := u.show("victim")
	equal(u, "the job runs on", victim.State == job.Running && !victim.Cancelling, true)

	// A link from another site comes without the cookie, and still arrives.
	u.must(b.Visit(strings.Replace(neighbour.URL, "127.0.0.1", "localhost", 1)))
	b.click("a")
	b.sees("h1", "victim")

	b.click("#logout")
	b.sees("h1", "Log in")
	equal(u, "the old key", inPage[int](b, `fetch("/v1/whoami", {headers: {"Croft-Session": `+browser.Quote(key)+`}}).then(r => r.status)`), http.StatusUnauthorized)
	u.must(b.Visit(link))
	b.sees("#problem", "has been used")
	u.exits(2, "from 1024", "ui", "--port", "80")
	u.exits(2, "in use", "ui", "--port", neighbour.URL[strings.LastIndex(neighbour.URL, ":")+1:])
}

func TestDashboardOfASharedServer(t *testing.T) {
	l := openLab(t)
	l.alice.submit("echo private-output; sleep 600", "--name", "hers")
	l.bob.ok("run", "--name", "his", "--", "echo", "own-output")
	b := l.bob.browse(chromedp.IgnoreCertErrors) // the server signs its own
	b.logIn()
	b.sees("#me", l.bob.as.Name)
	b.goTo("jobs?owner="+l.alice.as.Name, "hers")
	b.holds(elements(".row") + `.length == 1 && !document.body.textContent.includes("private")`)
	b.goTo("jobs/1", "This job is "+l.alice.as.Name)
	b.holds(`!document.body.textContent.includes("private") && !` + element("#cancel"))
	b.goTo("jobs/2", "own-output")
	b.onlyRefused()
	for _, call := range []string{`"POST", "/v1/jobs/1/cancel"`, `"POST", "/v1/jobs/1/stream"`, `"GET", "/v1/jobs/1/timeline"`} {
		equal(l.bob, call, inPage[int](b, `import("/ui/api.js").then(api => api.call(`+call+`)).then(r => r.status, e => e.status)`), http.StatusForbidden)
	}

	// Over a network the link is to the server's own address, and the session lasts only as long as its token.
	token := strings.TrimSpace(l.alice.ok("token", "create", "--name", "laptop"))
	afar := l.laptop(l.alice.as.Name, "user")
	link := decode[dashboardLink](afar, "ui")
	equal(l.alice, "the address", link.Address, l.root.status().Server.URL)
	afar.exits(2, "leave the port out", "ui", "--port", "8600")
	l.alice.must(b.Visit(link.URL))
	b.sees("#me", l.alice.as.Name)
	b.goTo("jobs/1", "Output")
	b.click("#logout")
	b.click("#token")
	b.press("wrong" + kb.Enter)
	b.sees("#problem", "token")
	b.holds(`(` + element("#token") + `.value = ` + browser.Quote(token) + `)`)
	b.press(kb.Enter)
	b.sees("#log", "private-output")
	l.alice.ok("token", "revoke", "laptop")
	b.sees("h1", "Log in")
}
