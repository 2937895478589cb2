package keypattern

import (
	"fmt"
	"strconv"
)

// Display returns a key in a form that is safe for a terminal and for JSON:
// quoted and escaped if it is odd or empty, and cut short if it is very long.
func Display(key string) string {
	const longest = 200
	switch {
	case len(key) > longest:
		return fmt.Sprintf("%q... (%d bytes)", key[:longest], len(key))
	case key == "" || Odd(key):
		return strconv.Quote(key)
	}
	return key
}
