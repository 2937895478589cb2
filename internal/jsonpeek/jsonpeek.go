// Package jsonpeek reads what it can of a JSON document whose end may be missing.
package jsonpeek

import (
	"strings"

	"github.com/go-faster/jx"
)

// Fields returns the text of each field of an object, up to the first that is not whole. It is empty for anything else.
func Fields(text string) map[string]string {
	fields := map[string]string{}
	_ = jx.DecodeStr(text).Obj(func(d *jx.Decoder, name string) error {
		value, err := d.Raw()
		if err == nil {
			fields[name] = strings.TrimSpace(value.String())
		}
		return err
	})
	return fields
}

// First returns the text of an array's first element, or "" if there is none or it is not whole.
func First(text string) string {
	d := jx.DecodeStr(text)
	if elements, err := d.ArrIter(); err != nil || !elements.Next() {
		return ""
	}
	value, _ := d.Raw()
	return strings.TrimSpace(value.String())
}
