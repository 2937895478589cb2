package state

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// written returns a version from "text meaning templates", where each template is a letter.
func written(description string) Version {
	parts := strings.Fields(description)
	return Version{Text: Fingerprint{parts[0], parts[0] + "'s identity"}, Meaning: Meaning{Values: parts[1], Templates: strings.Split(parts[2], "")}}
}

func TestWhichEditsSweep(t *testing.T) {
	for edits, sweeps := range map[string]bool{
		"1 m a, 2 m a":                false,
		"1 m a, 2 m a, 3 m a, 1 m a":  false,
		"1 m a, 2 n a":                true,
		"1 m a, 2 m a, 3 n a":         true,
		"1 m a, 2 m ab":               false,
		"1 m ab, 2 m a":               true,
		"1 m a, 2 m ab, 1 m a":        true,
		"1 m a, 2 m b":                true,
		"1 m a, 2 m a, 2 unchecked a": false,
	} {
		s := decodeStatus(fields{}, at(1))
		for edit := range strings.SplitSeq(edits, ",") {
			s.Jobs[Sweep] = JobStatus{}
			s.register(written(edit), false, at(1))
			s = decodeStatus(s.encode(), at(1))
			assert.True(t, s.Is(written(edit)), edits)
		}
		assert.Equal(t, sweeps, s.Jobs[Sweep].Asked, edits)
	}
}

func TestAMeaningDoesNotOutliveItsFingerprint(t *testing.T) {
	s := decodeStatus(fields{}, at(1))
	s.register(written("1 m a"), false, at(1))
	stored := s.encode()
	assert.Equal(t, "1", stored["values"], "what an earlier release compares")
	stored["values"], stored["identity"] = "2", "2's identity" // as it registers another rule
	s = decodeStatus(stored, at(1))
	s.register(written("3 m a"), false, at(1))
	assert.True(t, s.Jobs[Sweep].Asked)
}

func TestChangesThatAWorkerWithoutANewTemplateAppliedAreReplayed(t *testing.T) {
	f := flowing(t)
	old, grown := f.store.Rule("page", written("1 m a")), f.store.Rule("page", written("2 m ab"))
	f.rule = old
	f.check(old.Register(t.Context(), false, at(1), ""))
	f.markBoth(old, 10, 10)
	f.answer(Refill)
	f.check(grown.Register(t.Context(), false, at(15), ""))
	f.markBoth(old, 10, 20)
	f.watermarkIs(0)
	f.markBoth(grown, 20, 30)
	assert.Equal(t, at(15).Unix(), f.answer(Catchup).From.Unix())
	assert.False(t, f.status().Jobs[Sweep].Asked)
}

func TestASweepOfOneMasterNeverStandsForMore(t *testing.T) {
	one, another := EmptiedMaster(5), EmptiedMaster(9)
	for reasons, want := range map[[2]string]bool{{one, one}: true, {one, another}: false, {one, "TRUNCATE"}: false, {"TRUNCATE", one}: false} {
		for _, begun := range []bool{false, true} {
			s := decodeStatus(fields{}, at(1))
			if s.ask(Sweep, reasons[0], unknown); begun {
				s.begin(Sweep, "cut short")
			}
			s.ask(Sweep, reasons[1], unknown)
			_, only := OnlySlot(s.begin(Sweep, "token").Reason)
			assert.Equal(t, want, only, reasons)
		}
	}
}
