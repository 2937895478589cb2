package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
)

// The errors here follow a field's name. They repeat a value only if it is a number.

var (
	plainNumber = regexp.MustCompile(`^\d+(\.\d+)?$`)
	leadingDays = regexp.MustCompile(`^\d+(\.\d+)?d`)
	sizeParts   = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?i:([KMG])i?B|B)?$`)
)

func parseNonEmpty(text string) (string, error) {
	if text == "" {
		return "", errors.New("is empty; give it a value, or remove it")
	}
	return text, nil
}

func parseCount(text string, least int) (int, error) {
	n, err := strconv.Atoi(strings.ReplaceAll(text, "_", ""))
	if err != nil || n < least {
		return 0, fmt.Errorf("must be a whole number, %d or more, in plain digits", least)
	}
	return n, nil
}

// ParseDuration reads Go's durations, which may also start with days.
func ParseDuration(text string) (time.Duration, error) {
	if plainNumber.MatchString(text) && text != "0" {
		return 0, fmt.Errorf("has no unit; write %ss for seconds, or use ms, m, h or d", text)
	}
	text = strings.ReplaceAll(text, " ", "")
	if days := leadingDays.FindString(text); days != "" {
		n, _ := strconv.ParseFloat(strings.TrimSuffix(days, "d"), 64)
		text = fmt.Sprintf("%fh%s", 24*n, text[len(days):])
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return 0, errors.New("must be a duration such as 500ms, 30s, 15m, 12h or 7d")
	}
	return duration, nil
}

// parseSize reads bytes, where a KB is 1024.
func parseSize(text string, leastBytes, mostGB int) (int, error) {
	wrong := errors.New("must be a size such as 512, 10KB or 16MB")
	parts := sizeParts.FindStringSubmatch(text)
	if parts == nil {
		return 0, wrong
	}
	size, _ := strconv.ParseFloat(parts[1], 64)
	if parts[2] != "" {
		size = math.Ldexp(size, 10*(1+strings.Index("KMG", strings.ToUpper(parts[2]))))
	} else if strings.Contains(text, ".") {
		return 0, wrong
	}
	if size < float64(leastBytes) || size > float64(mostGB<<30) {
		return 0, fmt.Errorf("must be from %s to %dGB", display.Count(leastBytes, "byte"), mostGB)
	}
	return int(size), nil
}

// parseShare reads 10% or 0.1.
func parseShare(text string) (float64, error) {
	number, percent := strings.CutSuffix(text, "%")
	number = strings.TrimSpace(number)
	if !plainNumber.MatchString(number) {
		return 0, errors.New("must be a percentage such as 10% or 0.1%")
	}
	if percent {
		number += "e-2"
	}
	share, _ := strconv.ParseFloat(number, 64)
	if !percent && share >= 1 {
		return 0, fmt.Errorf("has no unit; write %s%%", number)
	}
	return share, nil
}
