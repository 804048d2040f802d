package vitess

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/activities/vitess/shard"
)

func TestVersionsAreReadFromTags(t *testing.T) {
	for image, want := range map[string]int{
		"vitess/lite:v24.0.4": 24, "registry:5000/vitess/lite:23.0.0-percona80@sha256:ab": 23, "registry:5000/lite": 0, "lite:latest": 0,
	} {
		require.Equal(t, want, vitessMajor(image), image)
	}
	for image, want := range map[string]string{
		"mysql:8.4.2": "8.4", "percona/percona-server:8.0": "8.0", "vitess/lite:v24.0.0-mysql84": "8.4", "vitess/lite:v24.0.0": "0.0", "lite:24.0.0": "0.0",
		"mysql:8.0.30": "8.0.30", "percona:8.0.34-26": "8.0.34", "mysql:8.0.35": "8.0.35+", "mysql:8.0.40": "8.0.35+", "mysql:5.7.44": "5.7",
	} {
		require.Equal(t, want, seriesOfImage(image).String(), image)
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
	for next, want := range map[string]bool{"mysql:8.0.30-debian": false, "mysql:8.0.31": true, "mysql:8.0.40": true, "mysql:8.0": true} {
		require.Equal(t, want, mayChangeSeries("8.0.30", "mysql:8.0.30", next), next)
	}
}

func TestAPatchReleaseBelow8035IsLeftForGood(t *testing.T) {
	s := newScene("a")
	pod := s.snap.tabletPods["a1"]
	pod.Spec.Containers = []corev1.Container{{Name: "mysqld", Image: "vitess/lite:v22.0.0-mysql80"}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "mysqld"}}
	running := func(version string) []string {
		return s.snap.runningSeries([]string{"a1"}, shard.Reading{Statuses: map[string]shard.Status{"a1": {Version: version}}})
	}
	for change, departs := range map[[2]string]bool{
		{"8.0.30", "8.0.30"}: false, {"8.0.30", "8.0.40"}: true, {"8.0.34", "8.0.35"}: true, {"8.0.35", "8.0.40"}: false, {"8.4.0", "8.4.2"}: false,
	} {
		before := mysqlSeries{Series: running(change[0])}
		require.Equal(t, departs, before.departure(running(change[1])) != "", change)
	}
	require.Empty(t, mysqlSeries{Series: []string{"8.0"}}.departure(running("8.0.30")), "a record with no patch release can still be rolled back")
}

func TestNoTabletIsRestartedOnAMySQLThatCannotOpenItsData(t *testing.T) {
	for change, fails := range map[[2]string]bool{
		{"8.0.40", "mysql:8.0.30"}: true, {"8.4.2", "mysql:8.0"}: true, {"8.0.33", "mysql:8.0.32"}: true,
		{"8.0.40", "mysql:8.0.35"}: false, {"8.0.40", "mysql:8.0"}: false, {"8.4.2", "mysql:stable"}: false, {"", "mysql:8.0.30"}: false,
		{"8.0.40", "corp/mysql:1.4.2"}: false, {"8.0.40", "corp/mysql:5.1.0"}: false,
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "mysqld", Image: "corp/mysql:5.1.0"}}}}
		require.Equal(t, fails, tooOldFor(shard.Tablet{Status: shard.Status{Version: change[0]}}, pod, change[1]) != nil, change)
	}
}

func TestARollbackWritesNoImageThatIsTooOldWhateverItsRecordSaysOfSeries(t *testing.T) {
	for back, irreversible := range map[string]bool{
		`{"spec": {"images": {"mysqld": {"mysql80Compatible": "mysql:8.0.30"}}}}`:                         true,
		`{"spec": {"template": {"spec": {"containers": [{"name": "mysqld", "image": "mysql:8.0.30"}]}}}}`: true,
		`{"spec": {"images": {"mysqld": {"mysql80Compatible": "mysql:8.0.35"}}}}`:                         false,
		`{"spec": {"images": {"vttablet": "vitess/lite:v23.0.0"}}}`:                                       false,
	} {
		s := newScene("a")
		pod := s.snap.tabletPods["a1"]
		pod.Spec.Containers = []corev1.Container{{Name: "mysqld", Image: "mysql:8.0.40"}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "mysqld"}}
		entry := changes.Entry{Back: &changes.Patch{Data: []byte(back)}}
		entry.Purpose = changes.Change
		s.snap.noteOlderMySQL(changes.History{Entries: []changes.Entry{entry}}, "mysql:8.0.40")
		require.Equal(t, irreversible, s.snap.irreversible != "", back)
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
