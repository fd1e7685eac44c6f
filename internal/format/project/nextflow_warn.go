package project

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/croft/croft/internal/format/nextflow"
)

// remark warns of what the config probably does not mean.
func (t *translator) remark() {
	t.Warnings = append(t.Warnings, t.config.Warnings...)
	t.remarkUndone()
	known := t.config.ParamsRead()
	for name, p := range t.params {
		if p.File != "" || p.Overrode != nil {
			known = append(known, name)
		}
	}
	slices.Sort(known)
	for _, name := range slices.Sorted(maps.Keys(t.query.overrides())) {
		if !slices.Contains(known, camelCase(name)) {
			t.doubtOverride(name, known)
		}
	}
	if uses := t.config.Legacy; len(uses) > 0 {
		names := slices.Compact(slices.Sorted(slices.Values(namesOf(uses))))
		t.Remarks = append(t.Remarks, fmt.Sprintf("%s: only Nextflow's old dialect takes bare names (%s); the strict one needs params.NAME or env('NAME')",
			uses[0].Origin, strings.Join(names[:min(len(names), 5)], ", ")))
	}
	if len(t.query.Labels) == 0 {
		t.remarkInherited()
	}
}

// remarkUndone gives one warning for each block that undoes a profile.
func (t *translator) remarkUndone() {
	const most = 20
	var blocks [][]nextflow.Undo
	for _, undo := range t.config.Undone {
		at := slices.IndexFunc(blocks, func(block []nextflow.Undo) bool {
			return block[0].Was.Profile == undo.Was.Profile && slices.Equal(scopeOf(block[0]), scopeOf(undo))
		})
		if at >= 0 {
			blocks[at] = append(blocks[at], undo)
		} else if len(blocks) < most {
			blocks = append(blocks, []nextflow.Undo{undo})
		}
	}
	for _, block := range blocks {
		var changes []string
		for _, undo := range block[:min(len(block), most)] {
			where := undo.Was.String()
			if undo.Was.File == block[0].Later.File {
				where = fmt.Sprint("line ", undo.Was.Line)
			}
			changes = append(changes, fmt.Sprintf("%s is %s, not %s as at %s", undo.Path[len(undo.Path)-1], undo.Later.Text, undo.Was.Text, where))
		}
		first := block[0]
		scope := cmp.Or(originOf(first.Later).Within, strings.Join(scopeOf(first), "."), "the top level")
		warning := fmt.Sprintf("%s: this later block overrides profile %s for %s: %s; move it above profiles to let the profile win",
			first.Later.Origin, first.Was.Profile, scope, strings.Join(changes, "; "))
		if selector := first.Later.Selector; selector == "" || slices.Contains(t.process.Selectors, selector) {
			t.Warnings = append(t.Warnings, warning)
		} else {
			t.Remarks = append(t.Remarks, warning)
		}
	}
}

func scopeOf(undo nextflow.Undo) []string { return undo.Path[:len(undo.Path)-1] }

// remarkInherited names the labels that would get a GPU without asking for one.
func (t *translator) remarkInherited() {
	const most = 100
	var heirs []string
	var from nextflow.Value
	for _, label := range t.allLabels[:min(most, len(t.allLabels))] {
		process, err := t.config.Process(t.query.Name, []string{label})
		if err != nil || forGPU(label) || t.noGPU {
			continue
		}
		if count, v, _ := gpusOf(process.At(nextflow.Attempt{Number: 1})); count > 0 && inherited(v) {
			heirs, from = append(heirs, label), v
		}
	}
	if heirs != nil {
		t.Remarks = append(t.Remarks, inheritance(originOf(from.Last()), heirs, noGPUAdvice))
	}
}
