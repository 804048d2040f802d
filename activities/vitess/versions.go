package vitess

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/vitess/shard"
)

var (
	vitessTag = regexp.MustCompile(`^v?(\d+)\.\d+`)
	// mysqlTag matches MySQL's own tags and versions, and the flavors of vitess/lite: v24.0.0-mysql84.
	mysqlTag = regexp.MustCompile(`^(\d)\.(\d+)|-(?:mysql|percona)(\d)(\d)$`)
)

func tagOf(image string) string {
	image, _, _ = strings.Cut(image, "@")
	_, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	return tag
}

// vitessMajor is zero for an image whose tag is no version.
func vitessMajor(image string) int {
	match := vitessTag.FindStringSubmatch(tagOf(image))
	if match == nil {
		return 0
	}
	major, _ := strconv.Atoi(match[1])
	return major
}

// seriesOf gives "8.4" for a version or a tag, or "" if it names none.
func seriesOf(version string) string {
	match := mysqlTag.FindStringSubmatch(version)
	if match == nil {
		return ""
	}
	return match[1] + match[3] + "." + match[2] + match[4]
}

// mysqlImage is empty for a tablet whose MySQL runs elsewhere.
func mysqlImage(containers []corev1.Container) string {
	for _, name := range []string{"mysqld", "mysql"} {
		if container := containerNamed(containers, name); container != nil {
			return container.Image
		}
	}
	return ""
}

// hasRun reports whether a pod has come as far as opening its data.
func hasRun(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
		return strings.HasPrefix(s.Name, "mysql") && (s.State.Waiting == nil || s.LastTerminationState.Terminated != nil)
	})
}

// mysqlSeries is an entry of the rollback record: the series that a shard's tablets ran before the rollout touched it.
type mysqlSeries struct {
	Shard  shard.Name `json:"shard"`
	Series []string   `json:"series"`
	// Pods names the shard's pods, which with no operator only vtctld could tell.
	Pods []string `json:"pods"`
}

func (t *tier) seriesEntries() (entries kube.Entries[mysqlSeries], prefix string) {
	return kube.EntriesOf[mysqlSeries](t.cluster.Record(t.Owner)), t.Tier.Name + "/mysql/"
}

// runningSeries asks both the tablets and their images: a tag may name no series, and a tablet may never come up on the
// data that it has converted.
func (in *installation) runningSeries(pods []string, reading shard.Reading) []string {
	series := map[string]bool{}
	for _, status := range reading.Statuses {
		series[seriesOf(status.Version)] = true
	}
	for _, name := range pods {
		if pod := in.tabletPods[name]; pod != nil && hasRun(pod) {
			series[seriesOf(tagOf(mysqlImage(pod.Spec.Containers)))] = true
		}
	}
	delete(series, "")
	return slices.Sorted(maps.Keys(series))
}

func (t *tier) recordMySQL(ctx context.Context, in *installation, g *group) error {
	// Finding the entry costs no request, while each Put fetches the whole record.
	entries, prefix := t.seriesEntries()
	if _, found, err := entries.Get(ctx, prefix+g.name.String()); found || err != nil {
		return err
	}
	reading, err := t.readShard(ctx, g, seldom)
	if err != nil {
		return err
	}
	entry := mysqlSeries{Shard: g.name}
	for _, pod := range g.pods {
		entry.Pods = append(entry.Pods, pod.Name)
	}
	entry.Series = in.runningSeries(entry.Pods, reading)
	_, err = entries.Put(ctx, prefix+g.name.String(), entry)
	return err
}

// prepareMySQL turns fast shutdown off before a tablet may move to another series. The operator does so only for the
// pods that it drains.
func (t *tier) prepareMySQL(ctx context.Context, in *installation, g *group, tablet shard.Tablet) error {
	if t.Goal.Undo {
		return nil
	}
	if err := t.recordMySQL(ctx, in, g); err != nil {
		return err
	}
	now := mysqlImage(in.tabletPods[tablet.Pod.Name].Spec.Containers)
	if !tablet.Status.Answered || !mayChangeSeries(tablet.Status.Version, now, in.nextMySQL[tablet.Pod.Name]) {
		return nil
	}
	return t.prepareUpgrade(ctx, tablet.Alias)
}

func (t *tier) prepareUpgrade(ctx context.Context, alias string) error {
	client, err := t.session.vtctld()
	if err != nil {
		return err
	}
	return client.PrepareUpgrade(ctx, alias)
}

// mayChangeSeries takes any new image that names no series for one that does: vitess/lite has gone from MySQL 8.0 to 8.4
// under plain version tags.
func mayChangeSeries(version, image, next string) bool {
	if series := seriesOf(tagOf(next)); series != "" {
		return series != seriesOf(version)
	}
	return next != image
}

// irreversible finds a tablet that has run another MySQL series, whose data the earlier one can't open. While vtctld
// doesn't answer it goes by the images alone, since vtctld may be what has to be rolled back.
func (t *tier) irreversible(ctx context.Context, in *installation) (string, error) {
	entries, prefix := t.seriesEntries()
	recorded, err := entries.List(ctx, prefix)
	if err != nil || in.irreversible != "" {
		return in.irreversible, err
	}
	for _, key := range slices.Sorted(maps.Keys(recorded)) {
		before := recorded[key]
		if len(before.Series) == 0 {
			continue
		}
		var reading shard.Reading
		if g := in.group(before.Shard); g != nil && in.unreached == nil {
			// Every restart is followed by a reading, so an old one misses nothing.
			reading, in.unreached = t.readShard(ctx, g, idle)
		}
		now := in.runningSeries(before.Pods, reading)
		if i := slices.IndexFunc(now, func(series string) bool { return !slices.Contains(before.Series, series) }); i >= 0 {
			return fmt.Sprintf("shard %s has moved from MySQL %s to %s, whose data the earlier series can't open",
				before.Shard, before.Series[0], now[i]), nil
		}
	}
	return "", nil
}
