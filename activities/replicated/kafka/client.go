package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/config/system"
)

// client sends every request to one broker, which forwards those that are for the controller.
type client struct {
	broker kmsg.Requestor
	pod    driver.Pod
}

// with runs a function with a client of a pod.
func with(pod driver.Pod, run func(client) error) error {
	settings := []kgo.Opt{
		kgo.SeedBrokers(net.JoinHostPort(pod.Name, strconv.Itoa(pod.Declared.Port))), kgo.ClientID("stagger"), kgo.DisableClientMetrics(),
		kgo.Dialer(func(ctx context.Context, _, _ string) (net.Conn, error) { return pod.Dial(ctx, pod.Declared.Port) }),
	}
	if pod.Password != "" {
		settings = append(settings, kgo.SASL(mechanismOf(pod)))
	}
	connected, err := kgo.NewClient(settings...)
	if err != nil {
		return err
	}
	defer connected.Close()
	err = run(client{broker: connected.SeedBrokers()[0], pod: pod})
	refusals := []error{kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.ClusterAuthorizationFailed, kerr.TopicAuthorizationFailed}
	if slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }) {
		return driver.Denied(pod, err.Error())
	}
	return err
}

func mechanismOf(pod driver.Pod) sasl.Mechanism {
	switch cmp.Or(pod.Declared.Credentials.Mechanism, system.Scram512) {
	case system.Plain:
		return plain.Auth{User: pod.Username, Pass: pod.Password}.AsMechanism()
	case system.Scram256:
		return scram.Auth{User: pod.Username, Pass: pod.Password}.AsSha256Mechanism()
	default:
		return scram.Auth{User: pod.Username, Pass: pod.Password}.AsSha512Mechanism()
	}
}

// metadataLog is the partition that the controllers replicate.
const metadataLog = "__cluster_metadata"

// brokers lists the brokers that are registered and not fenced.
func (c client) brokers(ctx context.Context) ([]kmsg.MetadataResponseBroker, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	answer, err := request.RequestWith(ctx, c.broker)
	if err != nil {
		return nil, err
	}
	return answer.Brokers, nil
}

// A partition has the IDs of its replicas, with the preferred leader first.
type partition struct {
	topic            string
	number           int32
	leader           int32
	replicas, inSync []int32
}

func (p partition) String() string { return fmt.Sprintf("%s-%d", p.topic, p.number) }

// partitions lists those of all topics that the user may describe, the internal ones included.
func (c client) partitions(ctx context.Context) (all []partition, err error) {
	answer, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, c.broker)
	if err != nil {
		return nil, err
	}
	for _, topic := range answer.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil || topic.Topic == nil {
			return nil, fmt.Errorf("describe a topic: %w", err)
		}
		for _, p := range topic.Partitions {
			all = append(all, partition{topic: *topic.Topic, number: p.Partition, leader: p.Leader, replicas: p.Replicas, inSync: p.ISR})
		}
	}
	slices.SortFunc(all, func(a, b partition) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.number, b.number))
	})
	return all, nil
}

// minInSync reads min.insync.replicas of each topic.
func (c client) minInSync(ctx context.Context, topics []string) (map[string]int, error) {
	values, err := c.setting(ctx, kmsg.ConfigResourceTypeTopic, "min.insync.replicas", topics...)
	minimums := map[string]int{}
	for _, topic := range topics {
		if minimums[topic], _ = strconv.Atoi(values[topic]); minimums[topic] == 0 && err == nil {
			return nil, fmt.Errorf("topic %s shows no min.insync.replicas", topic)
		}
	}
	return minimums, err
}

// setting reads one setting of some topics or brokers, by their names.
func (c client) setting(ctx context.Context, of kmsg.ConfigResourceType, key string, names ...string) (map[string]string, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, name := range names {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: of, ResourceName: name, ConfigNames: []string{key}})
	}
	answer, err := request.RequestWith(ctx, c.broker)
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for _, resource := range answer.Resources {
		if err := kerr.ErrorForCode(resource.ErrorCode); err != nil {
			return nil, fmt.Errorf("read %s of %s: %w", key, resource.ResourceName, err)
		}
		for _, config := range resource.Configs {
			if config.Name == key && config.Value != nil {
				values[resource.ResourceName] = *config.Value
			}
		}
	}
	return values, nil
}

// topicsOnDisk lists the topics of which the broker has a replica, whether or not the user may describe them.
func (c client) topicsOnDisk(ctx context.Context) (topics []string, err error) {
	answer, err := kmsg.NewPtrDescribeLogDirsRequest().RequestWith(ctx, c.broker)
	if err != nil {
		return nil, err
	}
	for _, dir := range answer.Dirs {
		for _, topic := range dir.Topics {
			if len(topic.Partitions) > 0 && topic.Topic != metadataLog {
				topics = append(topics, topic.Topic)
			}
		}
	}
	return topics, kerr.ErrorForCode(answer.ErrorCode)
}

// controllers is the answer to DescribeQuorum.
type controllers struct {
	kmsg.DescribeQuorumResponseTopicPartition
	// hosts has the voters' hosts, which Kafka tells from 3.9.
	hosts map[int32]string
}

func (c client) controllers(ctx context.Context) (controllers, error) {
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: metadataLog, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}}}
	answer, err := request.RequestWith(ctx, c.broker)
	if err == nil {
		err = kerr.ErrorForCode(answer.ErrorCode)
	}
	if err != nil {
		return controllers{}, fmt.Errorf("describe the KRaft quorum: %w", err)
	}
	if len(answer.Topics) != 1 || len(answer.Topics[0].Partitions) != 1 {
		return controllers{}, errors.New("the description of the KRaft quorum is empty")
	}
	found := controllers{DescribeQuorumResponseTopicPartition: answer.Topics[0].Partitions[0], hosts: map[int32]string{}}
	for _, node := range answer.Nodes {
		for _, listener := range node.Listeners {
			found.hosts[node.NodeID] = listener.Host
		}
	}
	return found, kerr.ErrorForCode(found.ErrorCode)
}

// metadataVersion is the level of the feature metadata.version, or "".
func (c client) metadataVersion(ctx context.Context) string {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "stagger", "1"
	answer, err := request.RequestWith(ctx, c.broker)
	if err != nil {
		return ""
	}
	for _, feature := range answer.FinalizedFeatures {
		if feature.Name == "metadata.version" {
			return strconv.Itoa(int(feature.MaxVersionLevel))
		}
	}
	return ""
}

// electPreferred gives some partitions back to their preferred leaders.
func (c client) electPreferred(ctx context.Context, partitions []partition) error {
	request := kmsg.NewPtrElectLeadersRequest()
	for _, p := range partitions {
		if last := len(request.Topics) - 1; last >= 0 && request.Topics[last].Topic == p.topic {
			request.Topics[last].Partitions = append(request.Topics[last].Partitions, p.number)
			continue
		}
		request.Topics = append(request.Topics, kmsg.ElectLeadersRequestTopic{Topic: p.topic, Partitions: []int32{p.number}})
	}
	_, err := request.RequestWith(ctx, c.broker)
	return err
}
