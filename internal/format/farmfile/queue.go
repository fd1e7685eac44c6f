package farmfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/openjd"
	"github.com/croft/croft/internal/format/yamldoc"
)

func readQueue(doc *yamldoc.Doc, entry yamldoc.Pair, all []string, dir string) farm.Queue {
	queue := farm.Queue{Name: entry.Key, Fleets: slices.Clone(all)}
	keys := yamldoc.Keys{
		Known:   []string{"fleets", "conda_channels", "environments", "spill_after", "budget", "fair_share", "per_person"},
		Instead: map[string]string{"channels": "conda_channels", "peruser": "per_person", "quota": "per_person", "caps": "per_person", "halflife": "fair_share"},
	}
	for _, pair := range doc.Fields(entry.Value, fmt.Sprintf("queue %.64q", entry.Key), keys) {
		switch pair.Key {
		case "fleets":
			if names, ok := words(doc, pair); ok {
				queue.Fleets = names
			}
		case "conda_channels":
			queue.CondaChannels = readChannels(doc, pair)
		case "spill_after":
			queue.SpillAfter = new(readValue(doc, pair, unit.ParseDuration))
		case "budget":
			queue.Budget = readBudget(doc, pair)
		case "fair_share":
			queue.FairShare = readFairShare(doc, pair)
		case "per_person":
			queue.PerPerson = readPerPerson(doc, pair)
		case "environments":
			queue.Environments = readEnvironments(doc, pair, dir)
		}
	}
	return queue
}

func readBudget(doc *yamldoc.Doc, pair yamldoc.Pair) *farm.Budget {
	const example = "write one such as budget: {usd: 200, per: month}"
	if pair.Value.Kind != yamldoc.Map {
		doc.Errorf(pair.Line, "budget must be a map, not %s; %s", pair.Value.Kind, example)
		return nil
	}
	keys := yamldoc.Keys{Known: []string{"usd", "per"}, Instead: map[string]string{"dollars": "usd", "amount": "usd", "limit": "usd", "period": "per"}}
	budget := &farm.Budget{Per: farm.Total}
	fields := doc.Fields(pair.Value, pair.Key, keys)
	for _, field := range fields {
		if field.Key == "usd" {
			budget.USD = readValue(doc, field, unit.ParseUSD)
		} else {
			budget.Per = cmp.Or(readValue(doc, field, farm.ParsePeriod), budget.Per)
		}
	}
	if len(among(fields, []string{"usd"})) == 0 {
		doc.Errorf(pair.Line, "budget has no usd; %s", example)
	}
	return budget
}

// readChannels takes spaces between channels too, as CondaChannels does.
func readChannels(doc *yamldoc.Doc, pair yamldoc.Pair) (channels []string) {
	list, _ := words(doc, pair)
	for _, text := range list {
		channels = append(channels, strings.Fields(text)...)
	}
	if err := job.CheckCondaChannels(channels); err != nil {
		doc.Errorf(pair.Line, "%v", err)
		return nil
	}
	return channels
}

func readEnvironments(doc *yamldoc.Doc, pair yamldoc.Pair, dir string) (templates []farm.Template) {
	items, _ := doc.Items(pair)
	if len(items) > farm.MaxEnvironments {
		doc.Errorf(pair.Line, "there are more than %d environments; use fewer", farm.MaxEnvironments)
		return nil
	}
	for _, item := range items {
		switch template, err := readTemplate(dir, item.Text); {
		case err != nil:
			for line := range strings.SplitSeq(err.Error(), "\n") {
				doc.Errorf(item.Line, "%s", line)
			}
		case slices.Contains(templates, template):
			doc.Errorf(item.Line, "environment %.200q is listed twice; keep one", item.Text)
		default:
			templates = append(templates, template)
		}
	}
	return templates
}

func readTemplate(dir, file string) (farm.Template, error) {
	path, err := locate(dir, file)
	if err != nil {
		return farm.Template{}, err
	}
	data, err := yamldoc.ReadFile(path)
	if err == nil {
		err = openjd.CheckEnvironment(path, data)
	}
	if err != nil {
		return farm.Template{}, err
	}
	// The farm is stored as JSON, which holds only UTF-8.
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return farm.Template{File: path, Text: string(data)}, err
}
