//go:build long

package doctor_test

import (
	"testing"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc/kafka"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestKafkaReplication(t *testing.T) {
	cluster := testenv.StartKafka(t, testenv.KafkaOptions{Brokers: 3})
	good, bad := cluster.Topic(), cluster.Topic()
	createTopics(t, good, 3, "min.insync.replicas=2", "min.insync.replicas=2")
	createTopics(t, bad, 3, "min.insync.replicas=3", "min.insync.replicas=1")
	kafkaSetup(good).examine(t).shows("kafka_replication", "ok|3 replicas, with 3 in sync", "ok")
	kafkaSetup(bad).examine(t).shows("kafka_replication", "ok", "advice|min.insync.replicas=2")

	cluster.Nodes[2].Stop(t)
	awaitKafka(t, bad, "the broker to be missed", func(info kafka.Info) bool { return inSync(info, 2) })
	kafkaSetup(bad).examine(t).shows("kafka_replication", "problem|takes no messages", "advice|3 replicas, with 2 in sync")
}

func TestATopicThatAnACLHides(t *testing.T) {
	hidden := testenv.StartKafka(t, testenv.KafkaOptions{Properties: map[string]string{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "allow.everyone.if.no.acl.found": "true",
	}}).Topic()
	reply, err := kafkaClient(t, hidden).CreateACLs(t.Context(), &kafkago.CreateACLsRequest{ACLs: []kafkago.ACLEntry{{
		ResourceType: kafkago.ResourceTypeTopic, ResourceName: hidden.Topic, ResourcePatternType: kafkago.PatternTypeLiteral,
		Principal: "User:*", Host: "*", Operation: kafkago.ACLOperationTypeAll, PermissionType: kafkago.ACLPermissionTypeDeny,
	}}})
	require.NoError(t, err)
	require.NoError(t, reply.Errors[0])
	awaitKafka(t, hidden, "the ACL", func(info kafka.Info) bool { return info.Changes.Denied })
	kafkaSetup(hidden).examine(t).shows("kafka", "problem|an ACL hides the topic "+hidden.Topic)
}
