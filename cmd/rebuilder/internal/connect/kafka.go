package connect

import (
	"context"
	"strings"

	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/xdg-go/scram"

	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/cdc/kafka"
	"github.com/rebuilder/rebuilder/cdc/topics"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
)

// Kafka returns the options for one server's changes. cfg.Kafka must be set. The caller adds Metrics.
func Kafka(cfg *config.Config, server config.MySQL) kafka.Options {
	k, suffix := cfg.Kafka, server.Suffix()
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

// Topics returns the options for a deployment's reader of another producer's topics, with nothing to watch and no metrics.
// The server's Changes must be set.
func (s Server) Topics(deployment string) topics.Options {
	c := s.Changes
	return topics.Options{
		Format: c.Format, Brokers: c.Brokers, TLS: c.TLS.Clone(), SASL: mechanism(c.SASL),
		Topics: c.Topics, Heartbeat: c.Heartbeat, DeadLetters: c.DeadLetters,
		Name: deployment, Group: "rebuilder." + deployment + ".changes" + s.Suffix(),
		MySQL: s.Driver, Replicas: Replicas(s.MySQL), KeepOnFailover: s.OnFailover == binlog.FailoverKeep,
		IgnoreStatements: s.IgnoreStatements, Logger: s.Logger(),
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

// KafkaName names a cluster in messages.
func KafkaName(c config.Cluster) string { return at("Kafka", c.Brokers) }
