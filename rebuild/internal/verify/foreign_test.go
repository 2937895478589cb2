package verify

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

func rowColumns() []schema.Column {
	return []schema.Column{{Name: "name", Type: schema.Text}, {Name: "vip", Type: schema.Integer}, {Name: "price", Type: schema.Decimal}, {Name: "doc", Type: schema.JSON}}
}

func shows(t *testing.T, want, found, value string) {
	t.Helper()
	assert.Equal(t, want == "", found == "", "%s: %s", value, found)
	assert.Contains(t, found, want, value)
}

func TestWhichObjectsAreOfAnotherFormat(t *testing.T) {
	const own = `{"name":"b","vip":1,"price":"2.50","doc":{"tags":[],"n":null}}`
	for text, want := range map[string]string{
		` {"name": "a", "vip": 0, "price": "1.00", "doc": {"tags": [1], "n": 2, "more": true}}`: "",
		`{"name": null, "vip": null, "doc": null}`:                                              "",
		`{"name": "a`:          "other than a JSON object",
		`a:1:{s:1:"a";i:1;}`:   "other than a JSON object",
		`{"Name": "a"}`:        `the field "Name"`,
		`{"vip": false}`:       `"vip" is a boolean where the rule writes a number`,
		`{"vip": "1"}`:         `"vip" is a string where the rule writes a number`,
		`{"price": 1.5}`:       `"price" is a number where the rule writes a string`,
		`{"doc": "{}"}`:        `"doc" is a string where the rule writes an object`,
		`{"doc": {"tags": 1}}`: `"doc" is a number where the rule writes an array`,
	} {
		shows(t, want, foreignString(plan.JSON, rowColumns(), text, own, true), text)
	}
	shows(t, "a boolean", foreignString(plan.JSON, rowColumns(), `{"vip": false}`, "", true), "a key with no row")
	shows(t, "", foreignString(plan.JSON, rowColumns(), `{"name": "a`, own, false), "the start of a long one")
	shows(t, "a boolean", foreignString(plan.JSON, rowColumns(), `{"vip": false, "name": "a`, own, false), "the same, with another type")
}

func TestWhichStringsAreOfAnotherFormat(t *testing.T) {
	const php = `a:1:{s:1:"a";i:1;}`
	for _, c := range []struct {
		column          schema.Type
		text, own, want string
	}{
		{schema.Text, "é", "a", ""},
		{schema.Text, "[draft]", "[new]", ""},
		{schema.Text, "\xac\xed", "", "binary data"},
		{schema.Text, php, `{"a":1}`, "other than JSON"},
		{schema.Text, `s:1:"a";`, "a", "serialize"},
		{schema.Text, php, php, ""},
		{schema.JSON, php, "", "other than JSON"},
		{schema.JSON, "not found", "", "other than JSON"},
		{schema.JSON, `{"a":2}`, `{"a":1}`, ""},
		{schema.JSON, `{"a":"2"}`, `{"a":1}`, "a string"},
		{schema.JSON, `"{}"`, `{}`, "a string in JSON"},
		{schema.JSON, `[{"vip":false}]`, `[{"vip":0}]`, "a boolean"},
		{schema.JSON, `[]`, `[{"vip":0}]`, ""},
		{schema.Integer, "7", "8", ""},
		{schema.Integer, "true", "1", "writes a number"},
		{schema.Integer, "False", "1", "a boolean"},
		{schema.Integer, "*", "1", ""},
		{schema.Binary, "\xac\xed", "", ""},
	} {
		shows(t, c.want, foreignString(plan.String, []schema.Column{{Type: c.column}}, c.text, c.own, true), c.text)
	}
	shows(t, "", foreignString(plan.String, rowColumns(), "caf\xc3", "", false), "the start of a long one")
}

func TestWhichHashesAreOfAnotherFormat(t *testing.T) {
	shows(t, "", foreignHash([]string{"name", "false", "vip", "0", "price", "", "doc", "[]"}, rowColumns()), "alike")
	shows(t, `"vip" is not integer`, foreignHash([]string{"vip", "false"}, rowColumns()), "a boolean")
	shows(t, `"doc" is not JSON`, foreignHash([]string{"doc", "a:0:{}"}, rowColumns()), "PHP")
	shows(t, `the field "age"`, foreignHash([]string{"age", "1"}, rowColumns()), "one more")
}
