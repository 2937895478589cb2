package verify

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// sum stands for a value. Equal values have equal sums, and only no value has the sum 0.
type sum uint64

// digest gathers a value. The order of members counts only in a list, and of a member that comes twice the last stands.
type digest struct {
	members map[uint64]uint64
	ordered *xxhash.Digest
}

// add takes more of a value of this Redis type: a whole string, or the arguments of HSET, SADD, ZADD or RPUSH.
func (d *digest) add(kind string, items []string) {
	if len(items) == 0 {
		return
	}
	if kind == "string" || kind == "list" {
		if d.ordered == nil {
			d.ordered = xxhash.New()
		}
		for _, item := range items {
			_, _ = d.ordered.WriteString(strconv.FormatUint(hashByValue(item), 36) + " ") // It never fails.
		}
		return
	}
	if d.members == nil {
		d.members = map[uint64]uint64{}
	}
	for i := 0; i < len(items); i++ {
		switch kind {
		case "set":
			d.members[xxhash.Sum64String(items[i])] = 0
		case "hash":
			d.members[xxhash.Sum64String(items[i])] = hashByValue(items[i+1])
			i++
		default:
			d.members[xxhash.Sum64String(items[i+1])] = xxhash.Sum64String(number(items[i]))
			i++
		}
	}
}

// sum returns the sum of what was added.
func (d *digest) sum() sum {
	var total uint64
	switch {
	case d.ordered != nil:
		total = d.ordered.Sum64()
	case d.members == nil:
		return 0
	}
	for member, value := range d.members {
		total += xxhash.Sum64String(strconv.FormatUint(member, 36) + " " + strconv.FormatUint(value, 36))
	}
	return sum(total | 1)
}

// hashByValue hashes a JSON object or array whatever its spacing, escapes and order of fields, and other text as it is.
func hashByValue(text string) uint64 {
	if trimmed := strings.TrimSpace(text); !strings.HasPrefix(trimmed, "{") && !strings.HasPrefix(trimmed, "[") || !json.Valid([]byte(text)) {
		return xxhash.Sum64String(text)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var document any
	var canonical bytes.Buffer
	if decoder.Decode(&document) != nil || json.NewEncoder(&canonical).Encode(withPlainNumbers(document)) != nil {
		return xxhash.Sum64String(text)
	}
	return xxhash.Sum64(canonical.Bytes())
}

func withPlainNumbers(document any) any {
	switch v := document.(type) {
	case map[string]any:
		for name, field := range v {
			v[name] = withPlainNumbers(field)
		}
	case []any:
		for i, element := range v {
			v[i] = withPlainNumbers(element)
		}
	case json.Number:
		// An integer keeps all its digits, which a float would not.
		if strings.ContainsAny(string(v), ".eE") {
			return json.Number(number(string(v)))
		}
	}
	return document
}

// number spells a float in one way.
func number(text string) string {
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return text
	}
	return strconv.FormatFloat(f+0, 'f', -1, 64)
}
