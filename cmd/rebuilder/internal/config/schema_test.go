package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type jsonSchema struct {
	Ref        string                `json:"$ref"`
	Defs       map[string]jsonSchema `json:"$defs"`
	Properties map[string]jsonSchema `json:"properties"`
	AnyOf      []jsonSchema          `json:"anyOf"`
	Items      *jsonSchema           `json:"items"`
	Enum       []string              `json:"enum"`
	Default    json.RawMessage       `json:"default"`
}

// walkSchema visits every part of the schema, with a format that nests a value in its place.
func walkSchema(t *testing.T, visit func(s jsonSchema, place string)) {
	var root jsonSchema
	require.NoError(t, json.Unmarshal([]byte(Schema()), &root))
	var walk func(s jsonSchema, place string)
	walk = func(s jsonSchema, place string) {
		visit(s, place)
		if s.Ref != "" {
			name := strings.TrimPrefix(s.Ref, "#/$defs/")
			require.Contains(t, root.Defs, name)
			walk(root.Defs[name], place)
		}
		for name, property := range s.Properties {
			walk(property, fmt.Sprintf(place, "{"+name+": %s}"))
		}
		for _, choice := range s.AnyOf {
			walk(choice, place)
		}
		if s.Items != nil {
			walk(*s.Items, fmt.Sprintf(place, "[%s]"))
		}
	}
	walk(root, "%s")
}

// The loader lists a mapping's fields when it meets one that it does not know.
func TestTheSchemaAndTheLoaderKnowTheSameFields(t *testing.T) {
	mappings := 0
	walkSchema(t, func(s jsonSchema, place string) {
		_, err := loadText(t, fmt.Sprintf(place, "{zzzzzz: 1, name: a}"), nil)
		if s.Properties != nil {
			mappings++
			want := "the fields are " + strings.Join(slices.Sorted(maps.Keys(s.Properties)), ", ") + "\n"
			assert.Contains(t, err.Error()+"\n", want, place)
		}
		if s.Enum != nil {
			_, err = loadText(t, fmt.Sprintf(place, "zzzzzz"), nil)
			assert.Contains(t, err.Error()+"\n", "one of "+strings.Join(s.Enum, ", ")+"\n", place)
		}
	})
	assert.Equal(t, 30, mappings)
}

func TestTheSchemasDefaultsAreTheLoaders(t *testing.T) {
	walkSchema(t, func(s jsonSchema, place string) {
		if s.Default != nil && !strings.HasPrefix(place, "{rules") && !strings.HasPrefix(place, "{kafka") {
			c, _ := loadText(t, fmt.Sprintf(place, s.Default), nil)
			c.source = source{}
			if len(c.MySQL) == 1 && assert.Zero(t, c.MySQL[0], place) {
				c.MySQL = nil
			}
			assert.Equal(t, Default(), c, place)
		}
	})
}
