package doctor

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/keypattern"
	"github.com/rebuilder/rebuilder/rebuild"
)

// typesAsked is how many of a template's keys are asked for their type.
const typesAsked = 1000

var placeholder = regexp.MustCompile(`\{[^{}]+\}`)

// census is a sample of Redis, with the patterns of the keys that no rule owns.
type census struct {
	keypattern.Sample
	strays []keypattern.Group[struct{}]
}

func (e *exam) checkTemplates(ctx context.Context) ([]Finding, error) {
	// Whatever the rate, the scan is to end well within the check's time.
	size, rate := keypattern.DefaultSampleSize, e.cfg.Limits.BackgroundRate
	if rate > 0 {
		size = min(size, rate*int(checkTimeout.Seconds()/3))
	}
	sample, err := keypattern.TakeSample(ctx, e.rdb, size, rate)
	if err != nil {
		return nil, withheld("SCAN", err)
	}
	strays := keypattern.New(func(_, _ *struct{}) {})
	for _, key := range sample.Keys {
		if _, owned := e.plan.Owner(key); !owned {
			strays.Add(key)
		}
	}
	c := census{sample, strays.List()}
	var findings []Finding
	for i, rule := range e.plan.Describe() {
		for j, template := range rule.Templates {
			findings = append(findings, e.about(i, fmt.Sprintf("key[%d]", j), e.judgeTemplate(ctx, template, c)))
		}
	}
	return orFine(findings, "there is no template"), nil
}

func (e *exam) judgeTemplate(ctx context.Context, template rebuild.TemplateInfo, c census) Finding {
	owned := slices.DeleteFunc(slices.Clone(c.Keys), func(key string) bool { return !template.Owns(key) })
	if len(owned) == 0 {
		return c.noMatch(template)
	}
	wide := Finding{
		Severity: Advice, Follows: "a sweep deletes them all, and some may not be caches of this table",
		Fix: "give the template a prefix or an ending of its own, unless all of them are the rule's",
	}
	if i := slices.IndexFunc(owned, func(key string) bool { return extendsAnother(template, key) }); i >= 0 {
		wide.Found = fmt.Sprintf("%q also owns longer keys, such as %s", template.Text, display.Key(owned[i]))
		return wide
	}
	types, err := keypattern.Types(ctx, e.rdb, owned[:min(len(owned), typesAsked)])
	if err != nil {
		return skipped("the types of the keys of %q: %v", template.Text, withheld("TYPE", err))
	}
	if len(types) > 1 {
		wide.Found = fmt.Sprintf("%q owns keys of several types: %s", template.Text, strings.Join(types, ", "))
		return wide
	}
	return fine("%q matches %s%s", template.Text, display.Count(len(owned), "key"), c.extent())
}

// extendsAnother reports a key that is one of the template's with more behind it, as user:ann:cart is for user:{name}.
func extendsAnother(template rebuild.TemplateInfo, key string) bool {
	cut := strings.LastIndexByte(key, ':')
	return cut > 0 && !strings.HasSuffix(template.Text, "*") && template.Owns(key[:cut])
}

func (c census) noMatch(template rebuild.TemplateInfo) Finding {
	f := Finding{
		Severity: Advice, Found: fmt.Sprintf("%q matches no key%s", template.Text, c.extent()),
		Follows: "if the application spells its keys otherwise, they stay stale",
		Fix:     "compare the template with a real key, prefix and database number included; `rebuilder audit` lists the patterns",
	}
	if near := c.nearest(template.Text); near != "" {
		f.Found += "; Redis has " + near
	}
	return f
}

// nearest returns the unowned pattern that differs least from a template, if by little or only by a prefix.
func (c census) nearest(template string) (near string) {
	blank := func(text string) string { return strings.ToLower(placeholder.ReplaceAllString(text, "#")) }
	want := blank(template)
	least := max(2, len(want)/3) + 1
	for _, stray := range c.strays {
		distance := levenshtein.ComputeDistance(want, blank(stray.Pattern))
		if strings.HasSuffix(blank(stray.Pattern), want) {
			distance = min(distance, 1)
		}
		if distance < least {
			near, least = stray.Pattern, distance
		}
	}
	return near
}

func (c census) extent() string {
	if c.Complete {
		return ""
	}
	return fmt.Sprintf(" of the %d sampled", len(c.Keys))
}

// rulePatterns returns a glob for each template.
func (e *exam) rulePatterns() (patterns []string) {
	if e.plan == nil {
		return nil
	}
	for _, rule := range e.plan.Describe() {
		for _, template := range rule.Templates {
			patterns = append(patterns, template.Pattern)
		}
	}
	return patterns
}
