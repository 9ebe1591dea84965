package rules

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// schemaKey is the field by which a JSON file tells an editor of its schema.
const schemaKey = "$schema"

// Schema returns a JSON Schema (draft 7) of the native format, with which an editor
// can complete and check a rule file. It accepts every native file that [Parse] does.
// It knows each field's form, and not which fields go together.
func Schema() []byte {
	section := func(help string, r record) object {
		return object{"description": help, "type": []string{"array", "null"}, "items": recordSchema(r)}
	}
	system := recordSchema(&System{})
	system["description"], system["type"] = "Overload protection, for each process.", []string{"object", "null"}
	data, err := json.MarshalIndent(object{
		"$schema": "http://json-schema.org/draft-07/schema#",
		"title":   "Sluice rule file",
		"type":    "object", "additionalProperties": false,
		"properties": object{
			schemaKey:       object{"type": "string", "description": "Where an editor finds this schema. Sluice ignores it."},
			"namespace":     with(textSchema(), "description", `The namespace of these rules. Default "default".`),
			sectionRules:    section("Limits on rates and on concurrent calls.", &Rule{}),
			sectionBreakers: section("Circuit breakers, for each process.", &Breaker{}),
			sectionAccess:   section("Allow and deny lists.", &Access{}),
			sectionSystem:   system,
		},
	}, "", "  ")
	if err != nil {
		panic(err) // it holds only maps, lists and plain values
	}
	return append(data, '\n')
}

// An object is one schema.
type object map[string]any

func with(o object, key string, value any) object {
	o[key] = value
	return o
}

// recordSchema works from the same list of fields as the parser.
func recordSchema(r record) object {
	properties, needed := object{}, []string{}
	for _, f := range r.fields() {
		value := f.value
		if must, ok := value.(required); ok {
			value, needed = must.value, append(needed, f.name)
		}
		properties[f.name] = with(valueSchema(r, f.name, value), "description", fieldHelp(r)[f.name])
	}
	return object{"type": "object", "properties": properties, "required": needed, "additionalProperties": false}
}

func valueSchema(r record, name string, value any) object {
	switch value.(type) {
	case *string:
		return textSchema()
	case *word:
		return wordSchema(wordsOf(r, name)...)
	case *bool:
		return anyOf(object{"type": "boolean"}, spelt(anyCase("true", "false", "yes", "no", "on", "off")))
	case *int, *int64, **int64:
		return anyOf(object{"type": "integer", "minimum": 0}, spelt(numberText))
	case *float64, **float64:
		return anyOf(object{"type": "number", "minimum": 0}, spelt(numberText))
	case *time.Duration, **time.Duration:
		return with(anyOf(spelt(`\s*(0|([0-9.]+\s*[a-zA-Zµμ]+\s*)+)`), object{"const": 0}), "examples", []string{"500ms", "10s", "15m"})
	case *Limit:
		return limitSchema()
	case *Fallback:
		return anyOf(wordSchema(string(FallbackShare), string(FallbackAllow), string(FallbackBlock)), limitSchema())
	case *[]string:
		return oneOrList(textSchema())
	case choices:
		return choicesSchema()
	case filter:
		return object{"type": "object", "additionalProperties": choicesSchema()}
	case *map[string]Limit:
		return object{"type": "object", "additionalProperties": limitSchema()}
	case **Tiers:
		return recordSchema(&Tiers{})
	}
	panic(fmt.Sprintf("rules: a field of type %T has no schema", value))
}

// wordsOf lists the values of a field that takes one of a fixed set.
func wordsOf(r record, name string) []string {
	_, isAccess := r.(*Access)
	switch {
	case name == "mode":
		return asStrings(allModes()...)
	case name == "scope":
		return asStrings(ScopeCluster, ScopeLocal)
	case name == "strategy":
		return asStrings(BreakerSlowRatio, BreakerErrorRatio, BreakerErrorCount)
	case isAccess:
		return asStrings(IfMissingRefuse, IfMissingSkip)
	}
	return asStrings(IfMissingShare, IfMissingSkip)
}

func asStrings[T ~string](words ...T) (texts []string) {
	for _, w := range words {
		texts = append(texts, string(w))
	}
	return texts
}

const numberText = `\s*[-+0-9._eE]+`

// textSchema takes any single value, since 007 and true are names where a name is meant.
func textSchema() object { return object{"type": []string{"string", "number", "boolean"}} }

func limitSchema() object {
	return with(anyOf(spelt(numberText+`(\s*r?/.+)?`), object{"type": "integer", "minimum": 0}), "examples", []string{"100/s", "5/15m", "10000/month"})
}

func choicesSchema() object {
	pattern := with(textSchema(), "description", "An RE2 expression that must match the whole value.")
	return oneOrList(anyOf(textSchema(), object{
		"type": "object", "properties": object{patternKey: pattern}, "required": []string{patternKey}, "additionalProperties": false,
	}))
}

// wordSchema offers the words for completion, and takes them in any letter case.
func wordSchema(words ...string) object {
	return anyOf(object{"enum": words}, spelt(anyCase(words...)))
}

func oneOrList(item object) object { return anyOf(item, object{"type": "array", "items": item}) }
func anyOf(forms ...object) object { return object{"anyOf": forms} }
func spelt(expression string) object {
	return object{"type": "string", "pattern": `^(` + expression + `)\s*$`}
}

// anyCase spells each letter out, since JSON Schema's expressions have no flags.
func anyCase(words ...string) string {
	var out strings.Builder
	for _, r := range strings.Join(words, "|") {
		if 'a' <= r && r <= 'z' {
			fmt.Fprintf(&out, "[%c%c]", r, r-'a'+'A')
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
