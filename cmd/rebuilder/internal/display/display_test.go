package display

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestKeyEscapesAndShortens(t *testing.T) {
	assert.Equal(t, "größe:1", Key("größe:1"))
	assert.Equal(t, `""`, Key(""))
	assert.Equal(t, `"a\n\x1b[2J\xff\u202e"`, Key("a\n\x1b[2J\xff\u202e"))
	assert.Equal(t, `"`+strings.Repeat("a", 200)+`"... (999 bytes)`, Key(strings.Repeat("a", 999)))
}
