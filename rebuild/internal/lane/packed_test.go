package lane

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

func TestPackedKeysComeBackAsTheyWere(t *testing.T) {
	long := strings.Repeat("k", 300)
	var keys []plan.Key
	for _, key := range []string{"item:9", "item:10", "item:1", "item:1", "", "é\x00\xff", "è", long, long + long, "item:9"} {
		keys = append(keys, plan.Key{Name: key})
	}
	for n := range keys {
		assert.Equal(t, keys, packKeys(keys[n:]).appendTo(keys[:n:n]))
	}
	assert.Empty(t, packKeys(nil).appendTo(nil))
}

func TestKeysThatCountUpwardsTakeUnderAByteEach(t *testing.T) {
	keys := make([]plan.Key, 8000)
	for i := range keys {
		keys[i].Name = fmt.Sprint("item:", 995_000+i, ":detail")
	}
	packed := packKeys(keys)
	assert.Less(t, len(packed.data), len(keys))
	assert.Equal(t, keys, packed.appendTo(nil))
}
