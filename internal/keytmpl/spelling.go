package keytmpl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// HasSpellings reports whether a row can have more keys than the one that Render gives.
func (k *Key) HasSpellings() bool { return k.padded }

// Spellings returns a row's other keys. An application has a ZEROFILL column as the padded text that a SELECT gives, or as a number.
func (k *Key) Spellings(values []cdc.Value) (keys []string) {
	if !k.padded {
		return nil
	}
	rows := [][]cdc.Value{slices.Clone(values)} // Listing the original would move every caller's values to the heap.
	for i, c := range k.columns {
		if zeros := c.Zerofill - len(values[i].Data); zeros > 0 {
			for _, row := range rows {
				row = slices.Clone(row)
				row[i].Data = strings.Repeat("0", zeros) + row[i].Data
				rows = append(rows, row)
			}
		}
	}
	for _, row := range rows[1:] {
		if key, ok := k.Render(row); ok {
			keys = append(keys, key)
		}
	}
	return keys
}

// paddedShape is the alternative that a ZEROFILL column adds to a regular expression for its values.
func paddedShape(c schema.Column) string {
	switch {
	case c.Zerofill == 0:
		return ""
	case c.Scale == 0:
		return fmt.Sprintf("|[0-9]{%d}", c.Zerofill)
	}
	return fmt.Sprintf(`|[0-9]{%d}\.[0-9]{%d}`, c.Zerofill-c.Scale-1, c.Scale)
}

// isPadded reports whether some value has leading zeros, which Render never gives it.
func (k *Key) isPadded(values []cdc.Value) bool {
	for i, v := range values {
		if k.columns[i].Zerofill > 0 && len(v.Data) > 1 && v.Data[0] == '0' && v.Data[1] != '.' {
			return true
		}
	}
	return false
}
