// Package sizing completes a training config into a plan that can be priced. It
// finds the model's shape and measures the data, on this machine or on the Hub,
// and reports everything that it had to assume.
package sizing

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/format/modelconfig"
	"github.com/croft/croft/internal/format/trainer"
	"github.com/croft/croft/internal/format/yamldoc"
	"github.com/croft/croft/internal/hub"
)

// Stated is what the user says of the data, in place of what would be measured. A 0 is not stated.
type Stated struct {
	// Tokens is the size of an epoch, which is then taken as whole sequences.
	Tokens int64
	// Rows is the number that are trained on, and RowTokens the length of each.
	Rows      int64
	RowTokens int
}

// Sized is a plan, and how it was arrived at.
type Sized struct {
	Plan estimate.Plan
	// Model is the name whose shape was used, and ShapeFrom says where that came from.
	Model, ShapeFrom string
	// RowsAssumed and LengthsAssumed are set when those figures were neither measured nor stated.
	RowsAssumed, LengthsAssumed bool
	Warnings                    []string
}

// Size fails for a model that it cannot find. For data that it cannot read it assumes a size, and warns.
func Size(ctx context.Context, config trainer.Config, stated Stated, client *hub.Client) (Sized, error) {
	s := sizer{Sized: Sized{Plan: config.Plan, Model: config.Model, Warnings: config.Warnings}, config: config, hub: client}
	model, err := s.model(ctx)
	if err != nil {
		return Sized{}, err
	}
	s.Plan.Shape, s.Plan.Doubts = model.Shape, append(s.Plan.Doubts, model.Doubts...)
	if s.Plan.Rank > 0 {
		s.Plan.Quant = cmp.Or(model.Quant, s.Plan.Quant)
	}
	err = s.data(ctx, stated)
	return s.Sized, err
}

type sizer struct {
	Sized
	config trainer.Config
	hub    *hub.Client
}

func (s *sizer) warnf(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

// model tries the sources that need no network first.
func (s *sizer) model(ctx context.Context) (modelconfig.Model, error) {
	name := s.config.Model
	if path := cmp.Or(s.configIn(s.config.ModelDir), s.configIn(name), s.hub.CachedConfig(name)); path != "" {
		s.ShapeFrom = path
		data, err := yamldoc.ReadFile(path)
		if err != nil {
			return modelconfig.Model{}, err
		}
		return modelconfig.Read(path, data)
	}
	known, match := estimate.FindModel(name)
	builtIn := modelconfig.Model{Shape: known.Shape, Quant: estimate.QuantOf(name)}
	if s.ShapeFrom = "the built-in table"; match == estimate.Exact {
		return builtIn, nil
	}
	data, cause := s.hub.Config(ctx, name)
	if cause == nil {
		s.ShapeFrom = "the Hub"
		return modelconfig.Read(name+"/config.json", data)
	}
	if match == estimate.Resembles {
		stored := ""
		if builtIn.Quant != estimate.Unquantised {
			stored = " in " + string(builtIn.Quant)
		}
		s.Model = known.Name
		s.warnf("found no config.json for %s (%v); going by its name, this assumes the shape of %s%s", name, cause, known.Name, stored)
		return builtIn, nil
	}
	hint := "give --model a folder with its config.json, or a model of the same shape"
	if near := estimate.NearestModel(name); near != "" {
		hint = fmt.Sprintf("did you mean %q? Otherwise %s", near, hint)
	}
	return modelconfig.Model{}, refuse.Errorf("unknown model %.200q: it is not a folder with a config.json, in the Hugging Face cache or built in, and %w; %s", name, cause, hint)
}

// configIn returns the config.json that a path is or holds, or "".
func (s *sizer) configIn(path string) string {
	if path == "" {
		return ""
	}
	if !strings.EqualFold(filepath.Ext(path), ".json") {
		path = filepath.Join(path, "config.json")
	}
	path = s.config.Locate(path)
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}
