package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAServiceThatFlattersItselfOrSeesTooFewCommitsFailsTheLine(t *testing.T) {
	delays := slices.Concat(slices.Repeat([]float64{1}, 98_700), slices.Repeat([]float64{12}, 1000), slices.Repeat([]float64{300}, 300))
	for own, agrees := range map[lateCounts]bool{
		{100_000, [4]int{1300, 300}}: true,
		{97_000, [4]int{400, 290}}:   true,
		{100_000, [4]int{1300, 0}}:   false,
		{100_000, [4]int{5000, 300}}: false,
		{50_000, [4]int{1300, 300}}:  false,
	} {
		assert.Equal(t, agrees, requireAgreement(own, delays, make([]float64, len(delays))) == nil, own)
	}
	assert.NoError(t, requireAgreement(lateCounts{commits: len(delays)}, delays, delays), "all the time may have passed before the commits")
}

func TestTheTargetIsMissedIfEitherViewMissesIt(t *testing.T) {
	met, missed := lateCounts{100_000, [4]int{50, 10}}, lateCounts{100_000, [4]int{50, 11}}
	assert.Contains(t, (&shares{met, met}).table(), "| 100ms | 99.990% (10 late) | 99.990% (10 late) | ≥ 99.99%: met |")
	assert.Contains(t, (&shares{met, missed}).table(), "99.989% (11 late) | ≥ 99.99%: **missed**")
	assert.Contains(t, (&shares{missed, met}).table(), "**missed**")
}
