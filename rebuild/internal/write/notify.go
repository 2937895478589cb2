package write

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// namesPerMessage is the most keys or patterns in one message.
const namesPerMessage = 1000

// message tells the caches inside an application's processes what to drop. docs/notify.md describes it.
type message struct {
	Rule     string   `json:"rule"`
	Keys     []string `json:"keys,omitempty"`
	Patterns []string `json:"patterns,omitempty"`
	All      bool     `json:"all,omitempty"`
}

// NotifyKeys tells the rule's channel, if it has one, of some keys. It comes after they are written, or a subscriber could read an old value back.
func (w *Writer) NotifyKeys(ctx context.Context, rule *plan.Rule, keys []plan.Key) error {
	if rule.Notify == "" {
		return nil
	}
	for chunk := range slices.Chunk(keys, namesPerMessage) {
		if err := w.notify(ctx, rule, message{Keys: plan.Map(plan.Names(chunk), rule.Text)}); err != nil {
			return err
		}
	}
	return nil
}

// NotifyPatterns is NotifyKeys for the keys of some patterns.
func (w *Writer) NotifyPatterns(ctx context.Context, rule *plan.Rule, patterns []string) error {
	for chunk := range slices.Chunk(patterns, namesPerMessage) {
		if err := w.notify(ctx, rule, message{Patterns: chunk}); err != nil {
			return err
		}
	}
	return nil
}

// NotifyAll is NotifyKeys for all of the rule's keys.
func (w *Writer) NotifyAll(ctx context.Context, rule *plan.Rule) error {
	return w.notify(ctx, rule, message{All: true})
}

// notify waits out an outage. A refusal only warns, since the keys in Redis are right all the same.
func (w *Writer) notify(ctx context.Context, rule *plan.Rule, m message) error {
	if rule.Notify == "" {
		return nil
	}
	m.Rule = rule.Name
	text, _ := json.Marshal(m) // It cannot fail for this type.
	err := w.Outage.Retry(ctx, func() error { return w.cache.Publish(ctx, rule.Notify, string(text)) })
	switch t := w.telemetry; {
	case errors.Is(err, ErrNoChannel):
		t.Counter(t.Notified, notifyRefused).Inc()
		t.WarnOnce("Redis does not let this user publish, so caches inside the application are not told of changes; give it +publish and the channel",
			"channel", rule.Notify)
		return nil
	case err == nil:
		t.Counter(t.Notified, notifyPublished).Inc()
	}
	return err
}

// The outcomes of a message, as the metric names them.
const (
	notifyPublished = "published"
	notifyRefused   = "refused"
)
