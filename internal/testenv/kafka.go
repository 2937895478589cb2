package testenv

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/rebuilder/rebuilder/internal/localserver"
)

// KafkaTopic is the name of a topic of one test's own. The topic has not been created.
type KafkaTopic struct {
	Brokers []string
	Topic   string
}

// Kafka returns a topic on the shared broker. Every topic whose name begins with it is deleted
// when the test ends.
func Kafka(t testing.TB) *KafkaTopic {
	t.Helper()
	brokers := sharedKafka.get(t, func() ([]string, func(), error) {
		if address := os.Getenv(KafkaVariable); address != "" {
			brokers, err := kafkaAt(address)
			return brokers, nil, err
		}
		cluster, err := localserver.StartKafka(context.Background(), localserver.KafkaOptions{})
		if err != nil {
			return nil, nil, err
		}
		return cluster.Addrs("PLAINTEXT"), cluster.Close, nil
	})
	topic := uniqueName()
	t.Cleanup(func() {
		if err := deleteTopics(brokers, topic); err != nil {
			t.Logf("topic %s is left behind: %v", topic, err)
		}
	})
	return &KafkaTopic{Brokers: brokers, Topic: topic}
}

func kafkaAt(address string) ([]string, error) {
	brokers := strings.Split(address, ",")
	client, done := kafkaClient(brokers)
	defer done()
	if _, err := client.Metadata(context.Background(), &kafka.MetadataRequest{}); err != nil {
		return nil, fmt.Errorf("%s names %s, which does not answer: %w", KafkaVariable, address, err)
	}
	return brokers, nil
}

func kafkaClient(brokers []string) (client *kafka.Client, done func()) {
	transport := &kafka.Transport{DialTimeout: deadline}
	transport.MetadataTTL = 500 * time.Millisecond
	return &kafka.Client{Addr: kafka.TCP(brokers...), Transport: transport, Timeout: deadline}, transport.CloseIdleConnections
}

func deleteTopics(brokers []string, prefix string) error {
	ctx := context.Background()
	client, done := kafkaClient(brokers)
	defer done()
	metadata, err := client.Metadata(ctx, &kafka.MetadataRequest{})
	if err != nil {
		return err
	}
	var request kafka.DeleteTopicsRequest
	for _, topic := range metadata.Topics {
		if strings.HasPrefix(topic.Name, prefix) {
			request.Topics = append(request.Topics, topic.Name)
		}
	}
	if len(request.Topics) > 0 {
		_, err = client.DeleteTopics(ctx, &request)
	}
	return err
}
