package explain

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnUncomparedKeyIsToldFromOneThatHasLostItsRow(t *testing.T) {
	r := Report{Verdict: unchecked, Cached: &Value{Type: "string"}}
	assert.Contains(t, r.sentence(), "MySQL has no row for it")
	r.True = &Value{Type: rows}
	assert.Contains(t, r.sentence(), "is not compared")
	r.True, r.Note = nil, "the template stands for many rows"
	assert.Contains(t, r.sentence(), "cannot be compared")
}
