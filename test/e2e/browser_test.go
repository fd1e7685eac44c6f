package e2e

import (
	"errors"
	"os"
	"strings"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/croft/croft/test/browser"
)

type dashboardLink struct {
	URL     string `json:"url"`
	Address string `json:"address"`
}

// tab is a user's Chromium.
type tab struct {
	*user
	*browser.Browser
	// address is the dashboard's.
	address string
}

func (u *user) browse(options ...chromedp.ExecAllocatorOption) *tab {
	u.Helper()
	b, err := browser.Start(options...)
	if errors.Is(err, browser.ErrMissing) && os.Getenv("CI") == "" {
		u.Skip(err)
	}
	u.must(err)
	u.Cleanup(b.Close)
	return &tab{user: u, Browser: b}
}

// logIn follows the link that `croft ui` gives.
func (t *tab) logIn() {
	t.Helper()
	link := decode[dashboardLink](t.user, "ui")
	t.address = link.Address
	t.must(t.Visit(link.URL))
	t.sees("h1", "Farm")
	t.onlyRefused("401")
}

func (t *tab) until(expression string) {
	t.Helper()
	t.must(t.Until(expression))
}

func inPage[T any](t *tab, expression string) T {
	t.Helper()
	value, err := browser.Eval[T](t.Browser, expression)
	t.must(err)
	return value
}

func (t *tab) holds(expression string) {
	t.Helper()
	equal(t.user, expression, inPage[bool](t, "Boolean("+expression+")"), true)
}

func element(selector string) string {
	return "document.querySelector(" + browser.Quote(selector) + ")"
}

func elements(selector string) string {
	return "[...document.querySelectorAll(" + browser.Quote(selector) + ")]"
}

// sees waits for an element that is drawn and has some text.
func (t *tab) sees(selector, text string) {
	t.Helper()
	t.until(elements(selector) + ".some(e => e.checkVisibility() && e.textContent.includes(" + browser.Quote(text) + "))")
}

// goTo opens a page, and waits for some of its text and for all that it loads.
func (t *tab) goTo(page, text string) {
	t.Helper()
	t.holds(`new Promise(done => { addEventListener("hashchange", done, {once: true}); location.hash = "#/" + ` + browser.Quote(page) + ` })`)
	t.sees("#page", text)
	t.until("!" + element(".loading"))
}

func (t *tab) press(keys string) {
	t.Helper()
	t.must(t.Do(chromedp.KeyEvent(keys)))
}

// tabTo presses Tab until an element has the focus, which must then show.
func (t *tab) tabTo(selector string) {
	t.Helper()
	for presses := 0; !inPage[bool](t, "document.activeElement.matches("+browser.Quote(selector)+")"); presses++ {
		if presses == 100 {
			t.Fatalf("the keyboard does not reach %s", selector)
		}
		t.press(kb.Tab)
	}
	t.holds(`getComputedStyle(document.activeElement).outlineStyle != "none"`)
}

// click uses the mouse, so it fails for an element that something covers.
func (t *tab) click(selector string) {
	t.Helper()
	t.until(element(selector) + "?.checkVisibility()")
	at := inPage[[2]float64](t, `(e => { e.scrollIntoView({block: "center"}); const r = e.getBoundingClientRect(); return [r.x + r.width / 2, r.y + r.height / 2] })(`+element(selector)+`)`)
	t.must(t.Do(chromedp.MouseClickXY(at[0], at[1])))
}

// onlyRefused checks that the console has had no error but for replies with some statuses.
func (t *tab) onlyRefused(statuses ...string) {
	t.Helper()
	for _, problem := range t.Problems() {
		expected := false
		for _, status := range statuses {
			expected = expected || strings.Contains(problem, "status of "+status)
		}
		if !expected {
			t.Errorf("the console says: %s", problem)
		}
	}
}

func (t *tab) stayedHome() {
	t.Helper()
	requests := t.Requests()
	if len(requests) < 10 {
		t.Errorf("only these requests were seen: %q", requests)
	}
	for _, address := range requests {
		if !strings.HasPrefix(address, t.address+"/") && !strings.HasPrefix(address, "data:") && address != "about:blank" {
			t.Errorf("the page asked for %s", address)
		}
	}
}
