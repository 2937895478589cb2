//go:build release

package release_test

import (
	"go/ast"
	"go/types"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

// jsonStructs returns the fields of each struct that has JSON tags, by its place in the source. Each instance of a generic one counts.
func jsonStructs(product []*packages.Package) map[string]surface {
	structs := map[string]surface{}
	for _, p := range product {
		add := func(at ast.Node, t types.Type) {
			if fields, ok := t.Underlying().(*types.Struct); ok && hasJSONTags(fields) {
				s := surface{}
				s.addType("", t, nil)
				structs[p.Fset.Position(at.Pos()).String()] = s
			}
		}
		for expression, info := range p.TypesInfo.Types {
			if _, ok := expression.(*ast.StructType); ok {
				add(expression, info.Type)
			}
		}
		for name, instance := range p.TypesInfo.Instances {
			add(name, instance.Type)
		}
	}
	return structs
}

func hasJSONTags(s *types.Struct) bool {
	for i := range s.NumFields() {
		if reflect.StructTag(s.Tag(i)).Get("json") != "" {
			return true
		}
	}
	return false
}

// addType adds what encoding/json makes of a type. Within has the types that hold it, to end a recursive one.
func (s surface) addType(path string, t types.Type, within []types.Type) {
	if slices.Contains(within, t) {
		return
	}
	within = append(within, t)
	if marshals, _, _ := types.LookupFieldOrMethod(t, true, nil, "MarshalText"); marshals != nil {
		s.add("%s is a string", path)
		return
	}
	switch t := t.Underlying().(type) {
	case *types.Pointer:
		s.addType(path, t.Elem(), within)
	case *types.Slice:
		s.addType(path+"[]", t.Elem(), within)
	case *types.Map:
		s.addType(path+".*", t.Elem(), within)
	case *types.Struct:
		s.addFields(path, t, within)
	case *types.Basic:
		switch {
		case t.Info()&types.IsString != 0:
			s.add("%s is a string", path)
		case t.Info()&types.IsBoolean != 0:
			s.add("%s is a boolean", path)
		default:
			s.add("%s is a number", path)
		}
	}
}

func (s surface) addFields(path string, t *types.Struct, within []types.Type) {
	for i := range t.NumFields() {
		field := t.Field(i)
		name, options, _ := strings.Cut(reflect.StructTag(t.Tag(i)).Get("json"), ",")
		if name == "" && field.Embedded() {
			s.addType(path, field.Type(), within)
			continue
		}
		if name == "-" || !field.Exported() {
			continue
		}
		if name == "" {
			name = field.Name()
		}
		s.add("%s.%s", path, name)
		if !strings.Contains(options, "omit") {
			s.add("%s.%s is never left out", path, name)
		}
		s.addType(path+"."+name, field.Type(), within)
	}
}

// Many fields are left out except in some rare state, so only the source shows them all. A struct
// may be renamed or moved: it is kept if any struct of the checkout has all of its fields.
func TestEveryJSONStructIsKept(t *testing.T) {
	t.Parallel()
	released, current := sources(t)
	was, candidates := jsonStructs(released), jsonStructs(current)
	require.NotEmpty(t, was)
	for place, fields := range was {
		nearest, lost := "none", fields.lostIn(nil)
		for candidate, has := range candidates {
			if lacks := fields.lostIn(has); len(lacks) < len(lost) {
				nearest, lost = candidate, lacks
			}
		}
		if len(lost) > 0 {
			t.Errorf("no struct has the JSON fields of the release's %s. The nearest, %s, lacks:\n%s",
				strings.TrimPrefix(place, releasedTree+"/"), strings.TrimPrefix(nearest, currentTree+"/"), strings.Join(lost, "\n"))
		}
	}
}
