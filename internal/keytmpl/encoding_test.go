package keytmpl

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rebuilder/rebuilder/cdc"
)

func TestJavaNamesMatchTheVectors(t *testing.T) {
	file, err := os.ReadFile("../../clients/vectors.json")
	require.NoError(t, err)
	var vectors struct {
		Java []struct {
			Text string
			Key  string `json:"key_hex"`
		} `json:"java_keys"`
	}
	require.NoError(t, json.Unmarshal(file, &vectors))
	require.NotEmpty(t, vectors.Java)
	for _, v := range vectors.Java {
		assert.Equal(t, v.Key, hex.EncodeToString([]byte(Java.Name(v.Text))))
		text, encoding := Decode(Java.Name(v.Text))
		assert.Equal(t, []any{v.Text, Java}, []any{text, encoding})
	}
}

func TestAJavaNamePast65535BytesHasTheLongHeader(t *testing.T) {
	for text, header := range map[string]string{
		strings.Repeat("a", 65535):          "\xac\xed\x00\x05\x74\xff\xff",
		strings.Repeat("a", 65534) + "\x00": "\xac\xed\x00\x05\x7c\x00\x00\x00\x00\x00\x01\x00\x00",
	} {
		name := Java.Name(text)
		assert.True(t, strings.HasPrefix(name, header+"a"), "%.20q", name)
		back, ok := Java.Text(name)
		assert.True(t, ok && back == text)
		assert.True(t, strings.HasPrefix(name, Pieces(Java.Glob("a*"))[0]))
	}
}

func TestOnlyWhatJavaWritesForAStringIsAJavaName(t *testing.T) {
	const start = "\xac\xed\x00\x05"
	for name, want := range map[string]bool{
		start + "t\x00\x00": true, start + "t\x00\x04a\xed\xa0\xbd": true, // The second has half of a pair.
		"a:1": false, start: false, start + "t\x00\x02a": false, start + "t\x00\x01ab": false, start + "s\x00\x01a": false,
		start + "t\x00\x01\x00": false, start + "t\x00\x04🙂": false, start + "|\x00\x00\x00\x00\x00\x00\x00\x01a": false,
	} {
		_, ok := Java.Text(name)
		assert.Equal(t, want, ok, "%q", name)
	}
}

func TestAJavaTemplateDoesWithNamesWhatItsTwinDoesWithText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plain := drawKey(t)
		template, err := Java.Parse(plain.template.text)
		require.NoError(t, err)
		java, err := template.Bind(plain.columns)
		require.NoError(t, err)
		key, row := drawRow(t, plain)
		name := Java.Name(key)

		if made, _ := java.Render(row); !template.wildcard {
			require.Equal(t, name, made)
		}
		require.True(t, java.Owns(name) && !java.Owns(key) && !plain.Owns(name))
		require.True(t, java.Overlaps(java) && !java.Overlaps(plain) && !plain.Meets(java.Expression()))
		require.Equal(t, plain.Patterns(key), java.Patterns(name))
		values := func(k *Key, name string) []cdc.Value { v, _ := k.Values(name); return v }
		require.Equal(t, values(plain, key), values(java, name))
		require.True(t, strings.HasPrefix(name, template.Start()) && NewPatternSet([]string{java.Pattern()}).Matches(name))
	})
}
