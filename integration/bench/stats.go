package main

import (
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
)

// quantile returns the value below which this share of the sample lies, between two values if need be.
func quantile(sample []float64, share float64) float64 {
	sorted := slices.Sorted(slices.Values(sample))
	place := share * float64(len(sorted)-1)
	below, above := sorted[int(math.Floor(place))], sorted[int(math.Ceil(place))]
	return below + (above-below)*(place-math.Floor(place))
}

func median(sample []float64) float64 { return quantile(sample, 0.5) }

// spread is the median of the rounds' ratios, and the least and the greatest of them.
type spread struct{ median, least, most float64 }

// ratio divides round by round, so that a slow spell of the machine weighs on both sides.
func ratio(ours, theirs []float64) spread {
	ratios := make([]float64, len(ours))
	for i := range ours {
		ratios[i] = ours[i] / theirs[i]
	}
	return spread{median(ratios), slices.Min(ratios), slices.Max(ratios)}
}

// figure writes a positive number with three significant digits, and commas between thousands.
func figure(n float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(n, 'e', 2, 64), 64)
	if rounded == 0 {
		return "0"
	}
	if rounded >= 1000 {
		return humanize.Comma(int64(rounded))
	}
	return strconv.FormatFloat(rounded, 'f', max(0, 2-int(math.Floor(math.Log10(rounded)))), 64)
}
