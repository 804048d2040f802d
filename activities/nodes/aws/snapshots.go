package aws

import (
	"context"
	"fmt"
	"hash/fnv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/activities/recent"
)

// snapshots remembers what AWS last said of each pool, so that not every survey asks. The zero value is empty.
type snapshots struct {
	latest recent.Answers[string, snapshot]
	// writes counts our writes to AWS.
	writes atomic.Int64
}

// A snapshot is one answer of AWS. An error is kept too, so that surveys don't add to a throttle.
type snapshot struct {
	groups []*asg
	err    error
	// at is when AWS was asked. cluster is the clusterDigest at that time, and writes the count of our writes.
	at      time.Time
	cluster uint64
	writes  int64
}

// answers reports whether the snapshot will do for a question. One that was begun before our latest write never does.
func (s snapshot) answers(question snapshot) bool {
	if question.at.Sub(s.at) >= readEvery || s.writes != question.writes {
		return false
	}
	return s.cluster == question.cluster || s.err != nil
}

// get returns the groups of a pool, and calls describe unless a snapshot will do.
func (s *snapshots) get(ctx context.Context, key string, cluster uint64, describe func() ([]*asg, error)) ([]*asg, error) {
	fresh := snapshot{at: time.Now(), cluster: cluster, writes: s.writes.Load()}
	if known, found := s.latest.Peek(key); found && known.answers(fresh) {
		return known.groups, known.err
	}
	fresh.groups, fresh.err = describe()
	// That this caller gave up says nothing about AWS.
	if ctx.Err() == nil {
		s.latest.Put(key, fresh, fresh.at)
	}
	return fresh.groups, fresh.err
}

// invalidate makes the next survey ask AWS. Every write calls it once it has ended, however it ended.
func (s *snapshots) invalidate() { s.writes.Add(1) }

// snapshotKey names a pool in one run of a plan. No run uses another's snapshot: one that predates an edit of the launch
// template would find nothing to roll.
func snapshotKey(scope pool.Scope) string {
	return fmt.Sprint(run(scope), scope.Request.Cluster.Name, *scope.Pool.AWS)
}

// clusterDigest changes when a node comes or goes or a journal changes, after which AWS is likely to have news.
func clusterDigest(journals []*corev1.ConfigMap, nodes pool.Nodes) uint64 {
	digest := fnv.New64a()
	for _, stored := range journals {
		fmt.Fprint(digest, stored.ResourceVersion)
	}
	for _, node := range nodes.All {
		fmt.Fprint(digest, node.UID)
	}
	return digest.Sum64()
}
