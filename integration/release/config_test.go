//go:build release

package release_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type jsonSchema struct {
	Ref        string                `json:"$ref"`
	Defs       map[string]jsonSchema `json:"$defs"`
	Type       string                `json:"type"`
	Properties map[string]jsonSchema `json:"properties"`
	Required   []string              `json:"required"`
	AnyOf      []jsonSchema          `json:"anyOf"`
	Items      *jsonSchema           `json:"items"`
	Enum       []any                 `json:"enum"`
	Const      any                   `json:"const"`
	Default    any                   `json:"default"`
}

// walkSchema visits every part of a schema, with a format that nests a value in its place.
func walkSchema(t *testing.T, text string, visit func(part jsonSchema, place string)) {
	var root jsonSchema
	require.NoError(t, json.Unmarshal([]byte(text), &root))
	var walk func(part jsonSchema, place string)
	walk = func(part jsonSchema, place string) {
		visit(part, place)
		if part.Ref != "" {
			walk(root.Defs[strings.TrimPrefix(part.Ref, "#/$defs/")], place)
		}
		for name, property := range part.Properties {
			walk(property, fmt.Sprintf(place, "{"+name+": %s}"))
		}
		for _, choice := range part.AnyOf {
			walk(choice, place)
		}
		if part.Items != nil {
			walk(*part.Items, fmt.Sprintf(place, "[%s]"))
		}
	}
	walk(root, "%s")
}

func configSurface(t *testing.T, schema string) surface {
	s := surface{}
	walkSchema(t, schema, func(part jsonSchema, place string) {
		for name := range part.Properties {
			s.add(place, "{"+name+"}")
			if !slices.Contains(part.Required, name) {
				s.add(place, "{"+name+" is optional}")
			}
		}
		if part.Type != "" {
			s.add(place, "any "+part.Type)
		}
		for _, value := range append(part.Enum, part.Const) {
			if value != nil {
				s.add(place, fmt.Sprint(value))
			}
		}
		if part.Default != nil {
			s.add(place, fmt.Sprint(part.Default, " by default"))
		}
	})
	return s
}

// newlyRequired returns the required fields that a schema adds to the mappings of a release.
func newlyRequired(t *testing.T, schema string, released surface) (fields []string) {
	walkSchema(t, schema, func(part jsonSchema, place string) {
		for _, name := range part.Required {
			if field := fmt.Sprintf(place, "{"+name+"}"); released[fmt.Sprintf(place, "any object")] && !released[field] {
				fields = append(fields, field)
			}
		}
	})
	return fields
}

func TestTheConfigsSchemaIsKept(t *testing.T) {
	t.Parallel()
	released, current := binaries(t)
	was, schema := configSurface(t, ask(t, released, "schema")), ask(t, current, "schema")
	assertKept(t, was, configSurface(t, schema))
	assert.Empty(t, newlyRequired(t, schema, was), "no config of the release has these fields")
}

// The schema is written by hand, so a field could stay in it and leave the loader.
func TestTheLoaderKnowsEveryReleasedField(t *testing.T) {
	t.Parallel()
	released, current := binaries(t)
	folder := t.TempDir()
	walkSchema(t, ask(t, released, "schema"), func(part jsonSchema, place string) {
		if len(part.Properties) == 0 {
			return
		}
		// The field that no version knows shows that the loader got this far, and keeps the command from connecting.
		fields := []string{"zzzzzz: x"}
		for name := range part.Properties {
			fields = append(fields, name+": x")
		}
		config := fmt.Sprintf(place, "{"+strings.Join(fields, ", ")+"}")
		require.NoError(t, os.WriteFile(filepath.Join(folder, "rebuilder.yaml"), []byte(config), 0o600))
		_, err := output(command(folder, current, "status"))
		require.ErrorContains(t, err, `unknown field "zzzzzz"`, config)
		for name := range part.Properties {
			assert.NotContains(t, err.Error(), fmt.Sprintf("unknown field %q", name))
		}
	})
}

func TestAStricterSchemaIsNoticed(t *testing.T) {
	const (
		loose  = `{"type": "object", "properties": {"a": {"items": {"$ref": "#/$defs/a"}}, "b": {"default": 1}}, "$defs": {"a": {"anyOf": [{"enum": ["x", "y"]}]}}}`
		strict = `{"type": "object", "properties": {"a": {"items": {"enum": ["x"]}}, "b": {"default": 2}, "c": {}}, "required": ["b", "c"]}`
	)
	was := configSurface(t, loose)
	assert.Equal(t, []string{"{a: [y]}", "{b is optional}", "{b: 1 by default}"}, was.lostIn(configSurface(t, strict)))
	assert.Equal(t, []string{"{c}"}, newlyRequired(t, strict, was))
}
