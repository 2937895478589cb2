package topics

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc/internal/broker"
)

func TestShortPartitionsLeaveTheirShareOfASurveyToOthers(t *testing.T) {
	spans := map[broker.Place]broker.Span{{Topic: "a"}: {}, {Topic: "b"}: {Start: 50, End: 150}, {Topic: "c"}: {End: 5000}, {Topic: "d"}: {End: 9000}}
	assert.EqualValues(t, 450, share(spans, 1000))
	assert.EqualValues(t, formMessages, share(spans, 10))
}

func TestTheSuspectOfAnUnusableForm(t *testing.T) {
	for value, want := range map[string]Format{
		`{"id":1,"__deleted":"false"}`: Debezium,
		"\x00\x00\x00\x00\x07\x02\x04": Debezium,
		`{"database":"shop","table":"items","type":"insert","encrypted":{"iv":"a","bytes":"b"}}`: Maxwell,
		`{"ts_ms":1}`: "",
		"plain text":  "",
	} {
		assert.Equal(t, want, suspect([]byte(value)), value)
	}
}
