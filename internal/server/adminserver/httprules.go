package adminserver

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/internal/lint"
	"github.com/sluice/sluice/rules"
)

func (h routes) getRules(r *request) (any, error) {
	namespace, revision, format := r.text("namespace"), r.number("revision"), r.text("format")
	if format != "" && format != "json" && format != "yaml" {
		return nil, badInput{fmt.Errorf("format is %q, and should be json or yaml", format)}
	}
	if err := r.check(); err != nil {
		return nil, err
	}
	got, err := h.client.Rules(r.Context(), namespace, revision)
	if err != nil {
		return nil, err
	}
	if format == "yaml" {
		return yamlFile(got.Set.YAML()), nil
	}
	resolved, err := got.Set.Resolved()
	return struct {
		*admin.Rules
		Resolved *rules.Set `json:"resolved"`
		YAML     string     `json:"yaml"`
	}{got, resolved, string(got.Set.YAML())}, err
}

func (h routes) history(r *request) (any, error) {
	namespace := r.text("namespace")
	if err := r.check(); err != nil {
		return nil, err
	}
	return h.client.History(r.Context(), namespace)
}

func (h routes) diff(r *request) (any, error) {
	namespace, from, to := r.text("namespace"), r.number("from"), r.number("to")
	if err := r.check(); err != nil {
		return nil, err
	}
	return h.client.Diff(r.Context(), namespace, from, to)
}

func (h routes) ruleFile(r *request, allowEmpty bool) (*rules.Set, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	return h.server.parseWhole(r.Context(), body, allowEmpty)
}

func (h routes) push(r *request) (any, error) {
	change, err := r.change()
	if err != nil {
		return nil, err
	}
	set, err := h.ruleFile(r, change.AllowEmpty)
	if err != nil {
		return nil, err
	}
	result, err := h.client.Push(context.WithValue(r.Context(), parsedKey{}, set), set, change)
	if err != nil {
		return nil, err
	}
	return struct {
		*admin.Result
		Warnings []string `json:"warnings,omitempty"`
	}{result, lint.Warnings(set)}, nil
}

func (h routes) setRule(r *request) (any, error) {
	change, err := r.change()
	if err != nil {
		return nil, err
	}
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	if err := h.server.parsing.enter(r.Context()); err != nil {
		return nil, withStatus(err)
	}
	rule, err := rules.ParseRule(body)
	h.server.parsing.leave()
	if err != nil {
		return nil, badInput{err}
	}
	name := r.PathValue("name")
	if rule.Name != "" && rule.Name != name {
		return nil, badInput{fmt.Errorf("the rule is named %q in the body and %q in the path", rule.Name, name)}
	}
	rule.Name = name
	return h.client.SetRule(r.Context(), rule, change)
}

type rulePatch struct {
	Limit    *string `json:"limit"`
	Disabled *bool   `json:"disabled"`
}

func (h routes) patchRule(r *request) (any, error) {
	change, err := r.change()
	if err != nil {
		return nil, err
	}
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	var patch rulePatch
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&patch); err != nil {
		return nil, badInput{fmt.Errorf("the body should be JSON with limit or disabled: %w", err)}
	}
	for {
		result, err := h.applyPatch(r, patch, change)
		// A caller who named no revision wants the patch on top of whatever came between.
		if change.IfRevision != nil || !errors.Is(err, admin.ErrConflict) {
			return result, err
		}
	}
}

func (h routes) applyPatch(r *request, patch rulePatch, change admin.Change) (*admin.Result, error) {
	current, err := h.client.Rules(r.Context(), change.Namespace, 0)
	if err != nil {
		return nil, err
	}
	rule, err := current.Set.Rule(r.PathValue("name"))
	if err != nil {
		return nil, withStatus(err)
	}
	if patch.Limit != nil {
		if rule.Limit, err = rules.ParseLimit(*patch.Limit); err != nil {
			return nil, badInput{err}
		}
	}
	if patch.Disabled != nil {
		rule.Disabled = *patch.Disabled
	}
	if change.IfRevision == nil {
		change.IfRevision = &current.Number
	}
	return h.client.SetRule(r.Context(), rule, change)
}

func (h routes) deleteRule(r *request) (any, error) {
	change, err := r.change()
	if err != nil {
		return nil, err
	}
	return h.client.DeleteRule(r.Context(), r.PathValue("name"), change)
}

// ofRevision serves a change that takes the number of a revision.
func ofRevision(call func(context.Context, uint64, admin.Change) (*admin.Result, error)) func(*request) (any, error) {
	return func(r *request) (any, error) {
		revision := r.number("revision")
		change, err := r.change()
		if err != nil {
			return nil, err
		}
		return call(r.Context(), revision, change)
	}
}

func (h routes) setOverride(r *request) (any, error) {
	namespace, ttl := r.text("namespace"), r.duration("ttl")
	if err := r.check(); err != nil {
		return nil, err
	}
	set, err := h.ruleFile(r, false)
	if err != nil {
		return nil, err
	}
	node, err := h.client.Override(r.Context(), namespace, set, ttl)
	return map[string]string{"node": node}, err
}

func (h routes) endOverride(r *request) (any, error) {
	namespace := r.text("namespace")
	if err := r.check(); err != nil {
		return nil, err
	}
	node, err := h.client.Override(r.Context(), namespace, nil, 0)
	return map[string]string{"node": node}, err
}
