package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/tlshint"
)

// quietFor lets a leader move, or a stale connection be replaced, with nothing logged.
const quietFor = time.Second

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent wraps an error that waiting cannot cure, so that Retry returns it.
func Permanent(err error) error { return permanentError{err} }

// Retry calls op until it succeeds, fails in a way that waiting cannot cure, or ctx ends.
func (c *Client) Retry(ctx context.Context, op func() error) error {
	began, call := time.Now(), c.server.Begin()
	err := op()
	if err != nil {
		err = c.persist(ctx, func() error {
			call = c.server.Begin()
			return op()
		}, err, began)
	}
	// Partitions recover one by one, and the outage is over when the last has.
	// The call that reported it may have been cancelled since.
	if err == nil && c.waiting.Load() == 0 {
		call.Answered()
	}
	return err
}

// persist tries again an op that has failed with err.
func (c *Client) persist(ctx context.Context, op func() error, err error, began time.Time) error {
	reported := false
	for pauses := outage.NewBackoff(); err != nil; err = op() {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if c.incurable(err) {
			return c.Explain(err)
		}
		if !reported && time.Since(began) >= quietFor {
			reported = true
			c.waiting.Add(1)
			defer c.waiting.Add(-1)
			c.server.Failed(c.withFix(err))
		}
		if err := outage.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return err
		}
	}
	return nil
}

// RetryTransient gives a request a few seconds to get past a state that passes by itself: a
// leader on the move, or a cluster that sets up its groups when first asked about one.
func RetryTransient(ctx context.Context, request func() error) error {
	deadline := time.Now().Add(5 * time.Second)
	return outage.Poll(ctx, 200*time.Millisecond, func() (bool, error) {
		err := request()
		return !Transient(err) || time.Now().After(deadline), err
	})
}

// Explain adds the cluster's address to an error, and the fix if it knows one.
func (c *Client) Explain(err error) error { return fmt.Errorf("%s: %w", c.name, c.withFix(err)) }

func (c *Client) withFix(err error) error {
	switch fix := admissionFix(err); {
	case fix != "":
		return fmt.Errorf("%w: %s", err, fix)
	case Denied(err):
		return fmt.Errorf("%w: grant the ACLs listed in docs/servers.md", err)
	case isAny(err, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET) && !c.admitted.Load():
		// A proxy in front of a broker that is down does the same, so this is waited out.
		return fmt.Errorf("%w: if the broker is up, check that the TLS and SASL settings match its listener", err)
	}
	return err
}

// Denied reports whether an ACL refused the request.
func Denied(err error) bool {
	return isAny(err, kafkago.TopicAuthorizationFailed, kafkago.GroupAuthorizationFailed, kafkago.ClusterAuthorizationFailed)
}

// Transient reports whether a broker answered that it is in a state that passes by itself.
func Transient(err error) bool {
	var code kafkago.Error
	return errors.As(err, &code) && code.Temporary()
}

func (c *Client) incurable(err error) bool {
	if c.life.Err() != nil {
		return true
	}
	if admissionFix(err) != "" {
		// Once credentials have worked, a refusal is more likely a broker going down mid-handshake.
		return !c.admitted.Load()
	}
	return errors.As(err, new(permanentError)) || Denied(err) || isAny(err,
		kafkago.InvalidTopic, kafkago.InvalidGroupId, kafkago.InvalidRecord, kafkago.InvalidTimestamp,
		kafkago.InvalidRequiredAcks, kafkago.UnsupportedVersion, kafkago.UnsupportedForMessageFormat)
}

func admissionFix(err error) string {
	var network *net.OpError
	switch {
	case isAny(err, kafkago.SASLAuthenticationFailed):
		return "check the SASL user and password, or the token"
	case isAny(err, kafkago.UnsupportedSASLMechanism, kafkago.IllegalSASLState):
		return "use a SASL mechanism that this listener has enabled"
	case tlshint.IsWrongHost(err):
		return tlshint.WrongHost
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "name the CA that signed the broker's certificate"
	case errors.As(err, &network) && network.Op == "remote error":
		return "check the client certificate"
	}
	return ""
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func codeError(code int16) error {
	if code == 0 {
		return nil
	}
	return kafkago.Error(code)
}
