package vitess

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/vitess/shard"
)

func TestVersionsAreReadFromTags(t *testing.T) {
	for image, want := range map[string]int{
		"vitess/lite:v24.0.4": 24, "registry:5000/vitess/lite:23.0.0-percona80@sha256:ab": 23, "registry:5000/lite": 0, "lite:latest": 0,
	} {
		require.Equal(t, want, vitessMajor(image), image)
	}
	for image, want := range map[string]string{
		"mysql:8.4.2": "8.4", "percona/percona-server:8.0": "8.0", "vitess/lite:v24.0.0-mysql84": "8.4", "vitess/lite:v24.0.0": "", "lite:24.0.0": "",
	} {
		require.Equal(t, want, seriesOf(tagOf(image)), image)
	}
}

func TestAPodWhoseTabletIsDownGoesToAShardThatLacksOne(t *testing.T) {
	a, b, c := shard.Name{Shard: "a"}, shard.Name{Shard: "b"}, shard.Name{Shard: "c"}
	pod := func(name string, owner types.UID) ownedPod { return ownedPod{shard.Pod{Name: name}, owner} }
	shardOf := map[string]shard.Name{"wide-0": a, "wide-1": b}
	guessShards([]ownedPod{pod("wide-0", "wide"), pod("wide-1", "wide"), pod("wide-2", "wide"), pod("lone-0", "lone"), pod("new-0", "new")},
		shardOf, []shard.Record{{Shard: c}, {Shard: b}})
	require.Equal(t, map[string]shard.Name{"wide-0": a, "wide-1": b, "wide-2": b, "lone-0": c}, shardOf)
}

func TestAnImageOfNoKnownSeriesIsTakenForAnUpgrade(t *testing.T) {
	for next, want := range map[string]bool{"mysql:stable": false, "mysql:8.0.41": false, "mysql:8.4.2": true, "mysql:newer": true} {
		require.Equal(t, want, mayChangeSeries("8.0.40", "mysql:stable", next), next)
	}
}

func TestAShardHasLeftItsSeriesOnceATabletOrAStartedImageSaysSo(t *testing.T) {
	before := mysqlSeries{Shard: shardA, Series: []string{"8.0"}, Pods: []string{"a1"}}
	s := newScene("a")
	pod := s.snap.tabletPods["a1"]
	pod.Spec.Containers = []corev1.Container{{Name: "mysqld", Image: "mysql:8.4.2"}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "mysqld", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}}}}
	departure := func(version string) string {
		return before.departure(s.snap.runningSeries(before.Pods, shard.Reading{Statuses: map[string]shard.Status{"a0": {Version: version}}}))
	}
	require.Empty(t, departure("8.0.40"), "an image that never started has converted nothing")
	require.Contains(t, departure("8.4.2"), "has moved from MySQL 8.0 to 8.4")

	pod.Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{}
	require.Contains(t, departure("8.0.40"), "has moved from MySQL 8.0 to 8.4")
}
