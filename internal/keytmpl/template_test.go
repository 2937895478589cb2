package keytmpl

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

func TestParseNamesTheMistake(t *testing.T) {
	for text, want := range map[string]string{
		"":                   "is empty",
		"*":                  "every key in Redis",
		"{id}:user":          "starts with a placeholder",
		"user:{id":           "never closed",
		"user:{a{b}":         "never closed",
		"user:id}":           "closes nothing",
		"user:{}":            "no column",
		"user:{|md5}":        "no column",
		"*:{id}":             "starts with *",
		"user:**":            "one * stands for any text",
		"user:{id|lowr}":     `(did you mean "lower"?)`,
		"user:{id|md5|uuid}": "put it first", "user:{id|md5|pad:4}": "put it first", "user:{id|pad:4|pad:5}": "put it first",
		"user:{id|pad}": "give pad a width", "user:{id|pad:0}": "give pad a width", "user:{id|pad:66}": "give pad a width", "user:{id|pad:N}": "give pad a width",
		"u:{id|lower|upper}": "keep one",
		"rebuilder:{id}":     "own keys",
		"mutex:key:x":        "own keys",
		"mut*":               "own keys",
		"user:\xff":          "UTF-8",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestTemplateDescribesItself(t *testing.T) {
	const text = "a:{{{Sku|lower}}}:{ id }:{sku|upper|md5}:{mail|md5|upper}:*"
	tmpl, err := Parse(text)
	require.NoError(t, err)
	assert.Equal(t, text, tmpl.String())
	assert.Equal(t, []string{"Sku", "id", "mail"}, tmpl.Columns())
	assert.True(t, tmpl.Wildcard())
	assert.True(t, tmpl.FoldsCase("SKU"))
	for _, column := range []string{"id", "mail", "other"} {
		assert.False(t, tmpl.FoldsCase(column), column)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"user:{id}", "a:{{{b|lower|md5}}}:{c}:*", "x{a}{a|upper}", `[\?]{é}`, "a}{", "m{x}", "?*{a}*"} {
		f.Add(seed, "Va:l*ue")
	}
	f.Fuzz(func(t *testing.T, template, value string) {
		tmpl, err := Parse(template)
		if err != nil || len(template) > 200 {
			return
		}
		var columns []schema.Column
		var values []cdc.Value
		for range tmpl.Columns() {
			columns, values = append(columns, textColumn()), append(values, text(strings.ToValidUTF8(value, "?")))
		}
		k, err := tmpl.Bind(columns)
		if err != nil {
			require.Regexp(t, "own keys|uuid", err.Error())
			return
		}
		key, ok := k.Render(values)
		require.True(t, ok)
		if tmpl.Wildcard() {
			key = strings.Join(Pieces(key), "")
		}
		require.True(t, k.Owns(key))
		require.False(t, k.Owns("rebuilder:"+value) || k.Owns("mutex:key:"+value))
		k.Values(key + value)
	})
}
