package job

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTextSurvivesJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Text(rapid.SliceOf(rapid.Byte()).Draw(t, "text"))
		var got Text
		data, _ := json.Marshal(want)
		if err := json.Unmarshal(data, &got); err != nil || got != want {
			t.Fatalf("%s gave %q, %v", data, got, err)
		}
	})
}

func TestFormat(t *testing.T) {
	format, unknown := ParseFormat("{{a}}-{{ a }} {{b}} {{.Go}} {{{a}}}", []string{"a"})
	got := format.Render([]Param{{Name: "a", Value: "{{a}} x"}})
	if want := "{{a}} x-{{a}} x {{b}} {{.Go}} {{{a}} x}"; got != want || !slices.Equal(unknown, []string{"b"}) {
		t.Errorf("got %q and unknown %q; want %q and b", got, unknown, want)
	}
}

func FuzzParseFormat(f *testing.F) {
	f.Add("x{{a}}{{b}}{{")
	f.Fuzz(func(t *testing.T, text string) {
		format, _ := ParseFormat(text, []string{"a"})
		if got := format.Render(nil); strings.ReplaceAll(got, " ", "") != strings.ReplaceAll(text, " ", "") {
			t.Fatalf("%q became %q", text, got)
		}
	})
}

func TestActionString(t *testing.T) {
	for want, action := range map[string]Action{
		`python é.py --lr=1e-4 '{{k}}'`: Command([]string{"python", "é.py", "--lr=1e-4", "{{k}}"}, "k"),
		`'A=b' '' 'it'\''s' '~' '*'`:    Command([]string{"A=b", "", "it's", "~", "*"}),
		`'time' $'a\n\x1b\xff\'\\'`:     Command([]string{"time", "a\n\x1b\xff'\\"}),
		"a\nb":                          {Script: "a\nb"},
	} {
		if got := action.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestBashReadsBackWhatIsQuoted(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("needs bash")
	}
	piece := rapid.SampledFrom([]string{"a", "f", "0", " ", "'", `"`, `\`, "$", "\n", "\x1b", "\xff", "é", "\u202e", "*", "~", "=", "#", "{a,b}", "!", ";"})
	word := rapid.Map(rapid.SliceOf(piece), func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(t *rapid.T) {
		args := rapid.SliceOfN(word, 1, 8).Draw(t, "args")
		line := Quote(append([]string{"printf", `%s\0`}, args...))
		got, err := exec.Command("bash", "-c", line).Output()
		if err != nil || string(got) != strings.Join(args, "\x00")+"\x00" || strings.ContainsFunc(line, Control) {
			t.Fatalf("%q gave %q, %v", line, got, err)
		}
	})
}
