package connect

import (
	"context"
	"strings"

	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/xdg-go/scram"

	"github.com/rebuilder/rebuilder/cdc/kafka"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
)

// Kafka returns the options for one server's changes. cfg.Kafka must be set. The caller adds Metrics.
func Kafka(cfg *config.Config, server config.MySQL) kafka.Options {
	k, suffix := cfg.Kafka, ""
	if id := server.ID(); id != "" {
		suffix = ".server." + id
	}
	return kafka.Options{
		Brokers:           k.Brokers,
		Topic:             k.Topic + suffix,
		Group:             "rebuilder." + cfg.Name + suffix,
		Partitions:        k.Partitions,
		ReplicationFactor: k.ReplicationFactor,
		TLS:               k.TLS.Clone(),
		SASL:              mechanism(k.SASL),
		Logger:            logger(server.Server),
	}
}

func mechanism(login *config.SASL) sasl.Mechanism {
	switch {
	case login == nil:
		return nil
	case login.Mechanism == config.ScramSHA256:
		return scramLogin{*login, scram.SHA256}
	case login.Mechanism == config.ScramSHA512:
		return scramLogin{*login, scram.SHA512}
	default:
		return plain.Mechanism{Username: login.Username, Password: string(login.Password)}
	}
}

// scramLogin hashes a password's bytes as they are, like Kafka. kafka-go's own
// mechanism normalises them first, so some passwords fail, and it quotes in its
// error one that it cannot normalise.
type scramLogin struct {
	config.SASL
	hash scram.HashGeneratorFcn
}

func (l scramLogin) Name() string { return strings.ToUpper(string(l.Mechanism)) }

func (l scramLogin) Start(context.Context) (sasl.StateMachine, []byte, error) {
	client, err := l.hash.NewClientUnprepped(l.Username, string(l.Password), "")
	if err != nil {
		return nil, nil, err
	}
	session := scramSession{client.NewConversation()}
	first, err := session.Step("")
	return session, []byte(first), err
}

type scramSession struct{ *scram.ClientConversation }

func (s scramSession) Next(_ context.Context, challenge []byte) (done bool, response []byte, err error) {
	reply, err := s.Step(string(challenge))
	return s.Done(), []byte(reply), err
}

// KafkaName names Kafka in messages. cfg.Kafka must be set.
func KafkaName(cfg *config.Config) string { return at("Kafka", cfg.Kafka.Brokers) }
