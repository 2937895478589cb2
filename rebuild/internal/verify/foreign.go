package verify

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/jsonpeek"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// The functions here describe how a cached value differs in format from what a rule writes, or return "". They quote no value.

const notJSON = "one holds something other than JSON where the rule writes JSON"

// phpSerialized matches the start of what PHP's serialize gives.
var phpSerialized = regexp.MustCompile(`^(?:a:\d+:\{|[OCEs]:\d+:"|[ibd]:[-\d.]+;$|N;$)`)

// foreignString judges text, which may not be whole. Own is what the rule would write for that key, or "".
func foreignString(shape string, columns []schema.Column, text, own string, whole bool) string {
	if shape == plan.JSON {
		return foreignObject(columns, text, own, whole)
	}
	switch kind, ownType := columns[0].Type.Kind(), jsonType(own); {
	case whole && kind != cdc.Binary && !utf8.ValidString(text):
		return "one holds binary data where the rule writes text"
	case kind == cdc.JSON || (ownType == "an object" || ownType == "an array") && json.Valid([]byte(own)):
		if jsonType(text) == "" || whole && !json.Valid([]byte(text)) {
			return notJSON
		}
		return foreignJSON("", text, own)
	case phpSerialized.MatchString(text) && !phpSerialized.MatchString(own) && (own != "" || kind != cdc.Binary):
		return "one holds what PHP's serialize gives, and the rule writes the column as it is"
	case !mayHold(columns[0], text):
		return fmt.Sprintf("one holds %s in JSON where the rule writes a number", jsonType(strings.ToLower(text)))
	}
	return ""
}

func foreignObject(columns []schema.Column, text, own string, whole bool) string {
	if jsonType(text) != "an object" || whole && !json.Valid([]byte(text)) {
		return "one holds something other than a JSON object"
	}
	object := jsonpeek.Fields(text)
	for _, field := range slices.Sorted(maps.Keys(object)) {
		at := slices.Index(plan.ColumnNames(columns), field)
		if at < 0 {
			return unknownField(field)
		}
		sample := map[cdc.Kind]string{cdc.Number: "0", cdc.Text: `""`, cdc.Binary: `""`}[columns[at].Type.Kind()]
		if found := foreignJSON(field, object[field], sample); found != "" {
			return found
		}
	}
	return foreignJSON("", text, own)
}

// foreignJSON compares the types at each place that two documents share. Null stands for any type, and an array's first element for all.
func foreignJSON(field, text, own string) string {
	have, want := jsonType(text), jsonType(own)
	switch {
	case have == "null" || want == "null" || have == "" || want == "":
		return ""
	case have != want && field == "":
		return fmt.Sprintf("one holds %s in JSON where the rule writes %s", have, want)
	case have != want:
		return fmt.Sprintf("in one the field %.40q is %s where the rule writes %s", field, have, want)
	case have == "an array":
		return foreignJSON(field, jsonpeek.First(text), jsonpeek.First(own))
	}
	theirs, ours := jsonpeek.Fields(text), jsonpeek.Fields(own)
	for _, name := range slices.Sorted(maps.Keys(theirs)) {
		// The names inside a column's document are row data.
		if found := foreignJSON(cmp.Or(field, name), theirs[name], ours[name]); found != "" {
			return found
		}
	}
	return ""
}

// jsonType names the type that a document's first character shows, or returns "".
func jsonType(text string) string {
	text = strings.TrimSpace(text)
	for first, name := range map[string]string{"{": "an object", "[": "an array", `"`: "a string", "tf": "a boolean", "n": "null", "-0123456789": "a number"} {
		if text != "" && strings.Contains(first, text[:1]) {
			return name
		}
	}
	return ""
}

// foreignHash judges some fields and values of a hash that holds one row.
func foreignHash(pairs []string, columns []schema.Column) string {
	for pair := range slices.Chunk(pairs, 2) {
		switch at := slices.Index(plan.ColumnNames(columns), pair[0]); {
		case at < 0:
			return unknownField(pair[0])
		case !mayHold(columns[at], pair[1]):
			return fmt.Sprintf("in one the field %.40q is not %s, as the rule writes it", pair[0], columns[at].Type)
		}
	}
	return ""
}

// mayHold reports whether a column's value could be this text. Applications write NULL as no text.
func mayHold(c schema.Column, text string) bool {
	switch {
	case text == "":
	case c.Type == schema.JSON:
		return json.Valid([]byte(text))
	case c.Type.Kind() == cdc.Number || c.Type == schema.Decimal:
		// Other text may be an application's word for "no row".
		text = strings.ToLower(text)
		return !json.Valid([]byte(text)) || jsonType(text) == "a number" || text == "null"
	}
	return true
}

func unknownField(name string) string {
	return fmt.Sprintf("one has the field %.40q, which the rule does not write", name)
}
