package workspace

import (
	"slices"
	"strings"
	"testing"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/job"
)

func TestAServerMayWriteOnlyInTheProjectAndTheOutputs(t *testing.T) {
	frozen := &job.Attachments{Root: "/", Dir: "/me/p/sub", Project: "/me/p", Outputs: []job.Text{"/out"}}
	unfrozen := &job.Attachments{Root: "/me", Dir: "/me", Outputs: []job.Text{"/me/out"}}
	for a, entries := range map[*job.Attachments]map[string]bool{
		frozen: {
			"/me/p/x": true, "/out/.git/config": true, "/me/p/sub/l -> ../x": true, "/me/p/l -> ./x": true,
			"/me/.profile": false, "/me/px": false, "/me/p/.git/hooks/x": false, "/me/p/sub/.GIT/config": false,
			"/me/p/l -> ..": false, "/me/p/l -> .git": false, "/me/p/l -> here/../x": false, "/out -> /etc": false,
		},
		unfrozen: {"/me/out/x": true, "/me/.profile": false},
	} {
		for entry, want := range entries {
			v := version{content: content{kind: File}}
			if v.path, v.target, _ = strings.Cut(entry, " -> "); v.target != "" {
				v.kind = Link
			}
			if allowed, astray := confine(a, []version{v}); (len(allowed) == 1) != want || slices.Contains(astray, v.path) == want {
				t.Errorf("%s: allowed %v, astray %v", entry, allowed, astray)
			}
		}
	}
}

func TestAServersKeysAndIdsAreNoPaths(t *testing.T) {
	b := newBench(t, files{"a": "a"})
	if _, err := b.survey(job.Transfer{Travels: true}).Send(t.Context(), &attach.Remote{}, "../attached", nil); err == nil || !strings.Contains(err.Error(), "no new key") {
		t.Errorf("a key: %v", err)
	}
	r := Request{Attachments: &job.Attachments{Root: "/"}, From: &attach.Remote{}, Job: "1/../../x", To: b.dir}
	if _, err := BringBack(t.Context(), r); err == nil || !strings.Contains(err.Error(), "no id") {
		t.Errorf("an id: %v", err)
	}
}
