// Package display turns keys, counts and SQL into text for people.
package display

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/rebuilder/rebuilder/internal/keytmpl"
)

// JavaMark follows the text of a key, or of a pattern, that Redis holds in Java's serialisation.
const JavaMark = " (Java)"

// Key returns a key in a form that is safe for a terminal and for JSON:
// quoted and escaped if it is odd or empty, and cut short if it is very long. A Java key is shown by its text.
func Key(key string) string {
	if text, encoding := keytmpl.Decode(key); encoding == keytmpl.Java {
		return Key(text) + JavaMark
	}
	const longest = 200
	switch {
	case len(key) > longest:
		return fmt.Sprintf("%q... (%d bytes)", key[:longest], len(key))
	case key == "" || Odd(key):
		return strconv.Quote(key)
	}
	return key
}

// Odd reports whether text holds white space, a quote, or anything that does not print.
func Odd(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool {
		return r == ' ' || r == '"' || r == '\'' || r == utf8.RuneError || !unicode.IsPrint(r)
	})
}

// Count returns a number with its noun, as in "1 key" and "2 keys".
func Count[N int | int64 | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Some names the first few items of a list, and counts the rest.
func Some[Item any](items []Item, name func(Item) string) string {
	const most = 5
	var names []string
	for _, item := range items[:min(len(items), most)] {
		names = append(names, name(item))
	}
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(items)-most)
	}
	return strings.Join(names, ", ")
}

// Names is Some for a list of names.
func Names(names []string) string { return Some(names, func(name string) string { return name }) }

// OneLine joins the lines of a query.
func OneLine(sql string) string { return strings.Join(strings.Fields(sql), " ") }

// Plain keeps the name of a table, or a server's message, from steering the terminal.
func Plain(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}

// Table prints rows, if there are any, under a header of titles with tabs between them. Write errors are left for w to report.
func Table[Row any](w io.Writer, header string, rows []Row, cells func(Row) []string) {
	if len(rows) == 0 {
		return
	}
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, header)
	for _, row := range rows {
		line := cells(row)
		for i := range line {
			line[i] = Plain(line[i])
		}
		fmt.Fprintln(columns, strings.Join(line, "\t"))
	}
	_ = columns.Flush()
}

// Bytes returns a size with its unit.
func Bytes(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, units := float64(n)/1024, "KMGT"
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprintf("%s %ciB", strings.TrimSuffix(fmt.Sprintf("%.1f", size), ".0"), units[0])
}
