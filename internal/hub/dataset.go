package hub

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
)

// Split is one split of a dataset.
type Split struct {
	Rows int64
	// Sample holds some rows as JSON objects. It is empty when the server gives none.
	Sample []json.RawMessage
}

type splitSize struct {
	Config string `json:"config"`
	Split  string `json:"split"`
	Rows   int64  `json:"num_rows"`
}

// Dataset counts and samples a split. An empty subset is the default one. The datasets server
// is asked first, and then the Hub, which knows private datasets but has no rows to give.
func (c *Client) Dataset(ctx context.Context, name, subset, split string) (Split, error) {
	if !IsName(name) {
		return Split{}, errNotAName
	}
	sizes, err := c.served(ctx, name)
	served := err == nil
	if !served {
		if sizes, err = c.declared(ctx, name); err != nil {
			return Split{}, err
		}
	}
	if subset == "" && slices.ContainsFunc(sizes, func(s splitSize) bool { return s.Config == "default" }) {
		subset = "default"
	}
	at := slices.IndexFunc(sizes, func(s splitSize) bool { return s.Split == split && (subset == "" || s.Config == subset) })
	if at < 0 || sizes[at].Rows <= 0 || sizes[at].Rows > 1e13 {
		return Split{}, fmt.Errorf("the Hub gives no size for its split %.64q", split)
	}
	found := Split{Rows: sizes[at].Rows}
	if served {
		found.Sample = c.sample(ctx, name, sizes[at])
	}
	return found, nil
}

func (c *Client) served(ctx context.Context, name string) ([]splitSize, error) {
	var reply struct {
		Size struct{ Splits []splitSize }
		// Partial is set when only the start of a large dataset was counted.
		Partial bool
	}
	body, err := c.get(ctx, c.datasets, "/size?"+url.Values{"dataset": {name}}.Encode())
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(body, &reply) != nil || reply.Partial || len(reply.Size.Splits) == 0 {
		return nil, errors.New("the datasets server has no whole count")
	}
	return reply.Size.Splits, nil
}

// declared reads the sizes in the dataset's card.
func (c *Client) declared(ctx context.Context, name string) ([]splitSize, error) {
	body, err := c.get(ctx, c.endpoint, "/api/datasets/"+name)
	if err != nil {
		return nil, err
	}
	var reply struct {
		CardData struct {
			Info json.RawMessage `json:"dataset_info"`
		}
	}
	var subsets []struct {
		Name   string `json:"config_name"`
		Splits []struct {
			Name string
			Rows int64 `json:"num_examples"`
		}
	}
	if err = json.Unmarshal(body, &reply); err == nil {
		info := reply.CardData.Info
		if bytes.HasPrefix(info, []byte("{")) { // one subset goes without a list
			info = slices.Concat([]byte("["), info, []byte("]"))
		}
		err = json.Unmarshal(info, &subsets)
	}
	if err != nil {
		return nil, errors.New("the Hub does not say how many rows it has")
	}
	var sizes []splitSize
	for _, subset := range subsets {
		for _, split := range subset.Splits {
			sizes = append(sizes, splitSize{subset.Name, split.Name, split.Rows})
		}
	}
	return sizes, nil
}

// sample takes pages from several places, since datasets are often sorted by origin.
func (c *Client) sample(ctx context.Context, name string, size splitSize) (rows []json.RawMessage) {
	const pages, pageRows = 3, 100
	ctx, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	stride := max(pageRows, size.Rows/pages)
	for offset := (stride - pageRows) / 2; offset < min(size.Rows, pages*stride); offset += stride {
		query := url.Values{
			"dataset": {name}, "config": {size.Config}, "split": {size.Split},
			"offset": {strconv.FormatInt(offset, 10)}, "length": {strconv.Itoa(pageRows)},
		}
		var reply struct {
			Rows []struct{ Row json.RawMessage }
		}
		body, err := c.get(ctx, c.datasets, "/rows?"+query.Encode())
		if err != nil || json.Unmarshal(body, &reply) != nil {
			break
		}
		for _, row := range reply.Rows {
			rows = append(rows, row.Row)
		}
	}
	return rows
}
