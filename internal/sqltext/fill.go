package sqltext

import (
	"regexp"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// The placeholders that [Fill] knows beside the groups.
const (
	TablePlaceholder    = "table"
	DatabasePlaceholder = "database"
)

var placeholder = regexp.MustCompile(`\{\w+\}`)

// Fill replaces {table}, {database} and each {group} outside strings and comments, and leaves other placeholders alone. Whatever it puts in is quoted.
//
// Joined to a word or a dot, or in backquotes, each is part of a name. Alone, {table} is the table with its database, and a group is a string.
func Fill(sql string, table cdc.Table, groups map[string]string) string {
	f := filler{tokens: tokenize(sql), texts: map[string]string{TablePlaceholder: table.Name, DatabasePlaceholder: table.Database}}
	for name, text := range groups {
		f.texts[strings.ToLower(name)] = text
	}
	var filled strings.Builder
	copied := 0
	for i := 0; i < len(f.tokens); {
		text, past := f.at(i, table)
		if last := f.tokens[past-1]; text != "" {
			filled.WriteString(sql[copied:f.tokens[i].Offset] + text)
			copied = last.Offset + len(last.Text)
		}
		i = past
	}
	return filled.String() + sql[copied:]
}

type filler struct {
	tokens []Token
	texts  map[string]string
}

// at returns what stands for the tokens from i to before past, or "" if they stay.
func (f filler) at(i int, table cdc.Table) (text string, past int) {
	if f.tokens[i].Kind == Quoted {
		return schema.Quote(placeholder.ReplaceAllStringFunc(f.tokens[i].Name(), func(written string) string {
			if text, known := f.texts[strings.ToLower(strings.Trim(written, "{}"))]; known {
				return text
			}
			return written
		})), i + 1
	}
	name, past, filled := f.word(i)
	alone := past == i+3 && !At(f.tokens, i-1).Is(".") && !At(f.tokens, past).Is(".")
	switch which := strings.ToLower(At(f.tokens, i+1).Name()); {
	case !filled && f.tokens[i].Is("{") && At(f.tokens, i+2).Is("}"):
		return "", i + 3
	case !filled:
		return "", max(past, i+1)
	case alone && which == TablePlaceholder:
		return schema.QuoteTable(table), past
	case alone && which != DatabasePlaceholder:
		return schema.QuoteText(name), past
	}
	return schema.Quote(name), past
}

// word joins the words and known placeholders that follow each other with nothing between, and reports whether there is a placeholder.
func (f filler) word(first int) (name string, past int, filled bool) {
	for past = first; past == first || !At(f.tokens, past).Spaced; {
		t, inner := At(f.tokens, past), At(f.tokens, past+1)
		text, known := f.texts[strings.ToLower(inner.Name())]
		switch {
		case t.Kind == Word:
			name, past = name+t.Name(), past+1
		case t.Is("{") && inner.IsName() && known && At(f.tokens, past+2).Is("}"):
			name, past, filled = name+text, past+3, true
		default:
			return name, past, filled
		}
	}
	return name, past, filled
}
