package vitess

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// mysqlSeries is an entry of the rollback record: the series that a shard's tablets ran before the rollout touched it.
type mysqlSeries struct {
	Shard  shard.Name `json:"shard"`
	Series []string   `json:"series"`
	// Pods names the shard's pods, which with no operator only vtctld could tell.
	Pods []string `json:"pods"`
}

// departure says how the shard has left the series that it had, or is empty.
func (before mysqlSeries) departure(running []string) string {
	for _, series := range running {
		mayBeTheSame := func(earlier string) bool { return shard.SeriesOf(earlier).Compare(shard.SeriesOf(series)) == 0 }
		if !slices.ContainsFunc(before.Series, mayBeTheSame) {
			return fmt.Sprintf("shard %s has moved from MySQL %s to %s, whose data the earlier series can't open",
				before.Shard, before.Series[0], series)
		}
	}
	return ""
}

// runningSeries lists the MySQL series of some pods. It asks both the tablets and their images: a tag may name no series, and
// a tablet may never come up on the data that it has converted.
func (s *snapshot) runningSeries(pods []string, reading shard.Reading) []string {
	var running []shard.Series
	for _, status := range reading.Statuses {
		running = append(running, shard.SeriesOf(status.Version))
	}
	for _, name := range pods {
		if pod := s.tabletPods[name]; pod != nil && mysqlHasRun(pod) {
			running = append(running, seriesOfImage(mysqlImage(pod.Spec.Containers)))
		}
	}
	var names []string
	for _, series := range running {
		// The tag 8.0 adds nothing to a tablet's 8.0.30, and would hide a move from that to 8.0.40.
		isKnownBetter := !series.Exact() && slices.ContainsFunc(running, func(other shard.Series) bool {
			return other.Exact() && other.Compare(series) == 0
		})
		if series.Known() && !isKnownBetter {
			names = append(names, series.String())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// noteOlderMySQL makes a rollback stop short if it would give a tablet an image that can't open its data. It goes by the tags alone,
// and so also holds for a record that has no patch release. image is the one that the history's object has now.
func (s *snapshot) noteOlderMySQL(history changes.History, image string) {
	restored, present := seriesOfImage(restoredMySQL(history)), seriesOfImage(image)
	if restored.Compare(present) >= 0 || s.irreversible != "" {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(s.tabletPods)) {
		if pod := s.tabletPods[name]; mysqlImage(pod.Spec.Containers) == image && mysqlHasRun(pod) {
			s.irreversible = fmt.Sprintf("pod %s has moved from MySQL %s to %s, whose data the earlier series can't open", name, restored, present)
			return
		}
	}
}

// restoredMySQL returns the MySQL image that a rollback gives a VitessCluster or a StatefulSet, or "" if it leaves that alone.
func restoredMySQL(history changes.History) (image string) {
	type patch struct {
		Spec struct {
			Images   componentImages
			Template corev1.PodTemplateSpec
		}
	}
	for _, entry := range history.NotUndone() {
		if entry.Back != nil {
			back, _ := rollout.Unpack[patch]([]byte(entry.Back.Data))
			image = cmp.Or(back.Spec.Images.of("mysqld"), mysqlImage(back.Spec.Template.Spec.Containers), image)
		}
	}
	return image
}

// mysqlHasRun reports whether a pod has come as far as opening its data.
func mysqlHasRun(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		hasRun := status.State.Waiting == nil || status.LastTerminationState.Terminated != nil
		return hasRun && strings.HasPrefix(status.Name, "mysql")
	})
}

// mysqlVersions sees to a change of MySQL's series, such as from 8.0 to 8.4. That converts the data, so it needs a clean
// shutdown before, and can't be rolled back after.
type mysqlVersions struct {
	entries  kube.Entries[mysqlSeries]
	prefix   string
	topology *topology
}

// record stores the series that a shard runs, unless that has been done.
func (m mysqlVersions) record(ctx context.Context, snap *snapshot, g *group) error {
	key := m.prefix + g.name.String()
	// Finding the entry costs no request, while each Put fetches the whole record.
	if _, found, err := m.entries.Get(ctx, key); found || err != nil {
		return err
	}
	reading, err := m.topology.readShard(ctx, g, keyspaceMaxAge)
	if err != nil {
		return err
	}
	entry := mysqlSeries{Shard: g.name}
	for _, pod := range g.pods {
		entry.Pods = append(entry.Pods, pod.Name)
	}
	entry.Series = snap.runningSeries(entry.Pods, reading)
	_, err = m.entries.Put(ctx, key, entry)
	return err
}

// prepareRestart records a shard's series, and turns fast shutdown off on a tablet that may move to another. The operator does
// the latter only for the pods that it drains.
func (m mysqlVersions) prepareRestart(ctx context.Context, snap *snapshot, g *group, tablet shard.Tablet) error {
	if err := m.record(ctx, snap, g); err != nil {
		return err
	}
	image := mysqlImage(snap.tabletPods[tablet.Pod.Name].Spec.Containers)
	if !tablet.Status.Answered || !mayChangeSeries(tablet.Status.Version, image, snap.nextMySQL[tablet.Pod.Name]) {
		return nil
	}
	return m.prepareUpgrade(ctx, tablet.Alias)
}

func (m mysqlVersions) prepareUpgrade(ctx context.Context, alias string) error {
	client, err := m.topology.session.vtctld()
	if err != nil {
		return err
	}
	return client.PrepareUpgrade(ctx, alias)
}

// irreversible says why the tier can't be rolled back: what the snapshot knows, or else that a tablet has run another series.
// If vtctld doesn't answer, it notes that in the snapshot and goes by the images alone, since vtctld may be what has to be
// rolled back.
func (m mysqlVersions) irreversible(ctx context.Context, snap *snapshot) (string, error) {
	recorded, err := m.entries.List(ctx, m.prefix)
	if err != nil || snap.irreversible != "" {
		return snap.irreversible, err
	}
	for _, key := range slices.Sorted(maps.Keys(recorded)) {
		before := recorded[key]
		if len(before.Series) == 0 {
			continue
		}
		var reading shard.Reading
		if g := snap.group(before.Shard); g != nil && snap.vtctldOutage == nil {
			// Every restart is followed by a reading, so an old one misses nothing.
			reading, snap.vtctldOutage = m.topology.readShard(ctx, g, sessionTTL)
		}
		if departure := before.departure(snap.runningSeries(before.Pods, reading)); departure != "" {
			return departure, nil
		}
	}
	return "", nil
}
