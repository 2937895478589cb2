package keyspace

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Informer is a client of one server, or one of its connections.
type Informer interface {
	Info(ctx context.Context, section ...string) *redis.StringCmd
}

// Info returns the fields of some sections of INFO, by name.
func Info(ctx context.Context, server Informer, sections ...string) (map[string]string, error) {
	text, err := server.Info(ctx, sections...).Result()
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, err
}

// IsWithheld reports whether an error is a server's lasting refusal of a command, as by an ACL or a managed service.
func IsWithheld(err error) bool {
	return redis.HasErrorPrefix(err, "") && !redis.HasErrorPrefix(err, "BUSY") && !redis.IsLoadingError(err)
}
