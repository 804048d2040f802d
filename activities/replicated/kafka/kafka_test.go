package kafka_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/driver/drivertest"
	"stagger.dev/stagger/activities/replicated/kafka"
)

// fake is kfake with three nodes that are brokers and controllers. kfake has no quorum and no replica ever falls behind, so
// those answers are the test's.
type fake struct {
	*kfake.Cluster
	pods driver.Pods

	// Set these before the first request.
	replicas, inSync, registered []int32
	leader                       int32
	behindMillis                 map[int32]int64
	hidden                       bool
	domain                       string

	mutex   sync.Mutex
	elected []kmsg.ElectLeadersRequestTopic
}

func newFake(t *testing.T, declared string) *fake {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "admin", "secret"))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	require.NoError(t, cluster.CreateTopic("orders", 1, map[string]string{"min.insync.replicas": "2"}))
	all := []int32{0, 1, 2}
	f := &fake{
		Cluster: cluster, pods: drivertest.Pods(t, 3, "{kind: kafka, credentials: {secret: s}, "+declared+"}"),
		replicas: all, inSync: all, registered: all, behindMillis: map[int32]int64{}, domain: "db-%d.db.svc",
	}
	for i, address := range cluster.ListenAddrs() {
		f.pods[i].Link, f.pods[i].Username, f.pods[i].Password = drivertest.Link{Address: address}, "admin", "secret"
	}
	cluster.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		answer := request.ResponseKind()
		return answer, nil, f.fill(request, answer)
	})
	return f
}

func (f *fake) fill(request kmsg.Request, answer kmsg.Response) (handled bool) {
	switch answer := answer.(type) {
	case *kmsg.ApiVersionsResponse:
		for key, newest := range map[kmsg.Key]int16{
			kmsg.ApiVersions: 3, kmsg.SASLHandshake: 1, kmsg.SASLAuthenticate: 2, kmsg.Metadata: 12, kmsg.DescribeConfigs: 4,
			kmsg.DescribeLogDirs: 4, kmsg.DescribeQuorum: 1, kmsg.ElectLeaders: 2,
		} {
			answer.ApiKeys = append(answer.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: newest})
		}
	case *kmsg.MetadataResponse:
		for _, id := range f.registered {
			answer.Brokers = append(answer.Brokers, kmsg.MetadataResponseBroker{NodeID: id, Host: fmt.Sprintf(f.domain, id), Port: 9092})
		}
		if !f.hidden {
			partitions := []kmsg.MetadataResponseTopicPartition{{Leader: f.leader, Replicas: f.replicas, ISR: f.inSync}}
			answer.Topics = []kmsg.MetadataResponseTopic{{Topic: new("orders"), Partitions: partitions}}
		}
	case *kmsg.DescribeLogDirsResponse:
		answer.Dirs = []kmsg.DescribeLogDirsResponseDir{{Topics: []kmsg.DescribeLogDirsResponseDirTopic{
			{Topic: "orders", Partitions: make([]kmsg.DescribeLogDirsResponseDirTopicPartition, 1)},
		}}}
	case *kmsg.DescribeQuorumResponse:
		quorum := kmsg.DescribeQuorumResponseTopicPartition{LeaderID: 0}
		for id := range int32(3) {
			quorum.CurrentVoters = append(quorum.CurrentVoters,
				kmsg.DescribeQuorumResponseTopicPartitionReplicaState{ReplicaID: id, LastCaughtUpTimestamp: 1_000_000 - f.behindMillis[id]})
		}
		answer.Topics = []kmsg.DescribeQuorumResponseTopic{{Partitions: []kmsg.DescribeQuorumResponseTopicPartition{quorum}}}
	case *kmsg.ElectLeadersResponse:
		f.mutex.Lock()
		defer f.mutex.Unlock()
		f.elected = append(f.elected, request.(*kmsg.ElectLeadersRequest).Topics...)
	default:
		return false
	}
	return true
}

func TestWhatAViewOfKafkaAllows(t *testing.T) {
	const needsTwo = "wait: the partition orders-0 to have 2 in sync without db-1: db-2 "
	for behaviour, c := range map[string]struct {
		declared string
		edit     func(*fake)
		want     drivertest.Expect
	}{
		"any node goes, with no hand-over": {"", func(*fake) {}, drivertest.Expect{"db-0": "stop", "db-1": "stop"}},
		"Ready comes before in sync, which strimzi/strimzi-kafka-operator#3749 missed": {
			"", func(f *fake) { f.inSync = []int32{0, 1} }, drivertest.Expect{"db-1": needsTwo + "is not in sync for the partition orders-0"},
		},
		"a broker that recovers its logs is waited for, unlike in strimzi/strimzi-kafka-operator#12649": {
			"", func(f *fake) { f.inSync, f.registered, f.pods[2].Ready = []int32{0, 1}, []int32{0, 1}, false },
			drivertest.Expect{"db-1": needsTwo + "is fenced", "db-2": "wait: db-2 to catch up; it is fenced"},
		},
		"a broker that has died counts for nothing, though it is still listed": {
			"", func(f *fake) { f.pods[2].Link = drivertest.Link{} }, drivertest.Expect{"db-1": needsTwo + "does not answer"},
		},
		"a topic with one replica is named, and blocks nothing for good as in strimzi/strimzi-kafka-operator#2964": {
			"", func(f *fake) { f.replicas, f.inSync = []int32{1}, []int32{1} },
			drivertest.Expect{"db-1": "refuse: the partition orders-0 has db-1 as its only member", "db-2": "stop"},
		},
		"unless its outage is accepted": {"acceptOutage: true", func(f *fake) { f.replicas, f.inSync = []int32{1}, []int32{1} }, drivertest.Expect{"db-1": "stop"}},
		"a controller that lags keeps the others": {
			"", func(f *fake) { f.behindMillis[2] = 3000 }, drivertest.Expect{"db-1": "wait: the quorum of controllers to have 2 in sync without db-1: db-2 is behind"},
		},
		"a topic that the user can't see keeps all": {"", func(f *fake) { f.hidden = true }, drivertest.Expect{"db-1": "wait: the right to describe the topic orders"}},
		"so do nodes under other names":             {"", func(f *fake) { f.domain = "k%d.example.com" }, drivertest.Expect{"db-1": "wait: firstNodeID"}},
		"until firstNodeID says who they are":       {"firstNodeID: 0", func(f *fake) { f.domain = "k%d.example.com" }, drivertest.Expect{"db-1": "stop"}},
	} {
		t.Run(behaviour, func(t *testing.T) {
			f := newFake(t, c.declared)
			c.edit(f)
			view, err := kafka.Driver{}.Observe(t.Context(), f.pods)
			require.NoError(t, err)
			require.True(t, view.Leads("db-0") || view.Busy != "", "the active controller goes last")
			c.want.Require(t, view, f.pods)
		})
	}
}

func TestABrokerGetsItsPartitionsBackOnceItIsInSync(t *testing.T) {
	for _, inSync := range [][]int32{{1, 2}, {0, 1, 2}} {
		f := newFake(t, "")
		f.leader, f.inSync = 1, inSync

		err := kafka.Driver{}.Restore(t.Context(), f.pods, "db-0", nil)

		back := slices.Contains(inSync, 0)
		require.Equal(t, back, err == nil, err)
		f.mutex.Lock()
		require.Equal(t, back, len(f.elected) == 1)
		f.mutex.Unlock()
	}
}

func TestRefusedCredentialsHalt(t *testing.T) {
	f := newFake(t, "")
	f.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		// kfake would hang up, where a broker answers.
		const authenticationFailed = 58
		f.KeepControl()
		answer := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		answer.ErrorCode = authenticationFailed
		return answer, nil, true
	})
	_, err := kafka.Driver{}.Observe(t.Context(), f.pods)
	require.NotNil(t, kube.Permanent(err), err)
}
