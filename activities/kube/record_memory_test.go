//go:build servers

package kube_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// change stores an entry as a tier of a rollout does.
func change(t *testing.T, cluster *kube.Cluster, owner rollout.Owner, tier string) error {
	t.Helper()
	ctx := kube.WithAuthor(t.Context(), rollout.Request{Owner: owner, Tier: plan.Tier{Name: tier}}, rollout.Outline{})
	_, err := kube.EntriesOf[int](cluster.Record(owner)).Put(ctx, tier+"/entry", 1)
	return err
}

func recall(t *testing.T, cluster *kube.Cluster, key string) rollout.Recalled {
	t.Helper()
	recalled, err := cluster.Record(firstRun).Recall(t.Context(), key)
	require.NoError(t, err)
	return recalled
}

func TestAKeyOutlastsLaterRolloutsAndARunThatChangesNothingLeavesTheAccount(t *testing.T) {
	_, cluster, _ := setUp(t)
	require.NoError(t, cluster.Record(firstRun).Conclude(t.Context(), rollout.Ending{State: rollout.Completed, Key: "v1"}))
	require.NoError(t, change(t, cluster, secondRun, "db"))
	require.NoError(t, change(t, cluster, secondRun, "web"))
	idle := rollout.Owner{Name: firstRun.Name, ID: "idle"}
	require.NoError(t, cluster.Record(idle).Conclude(t.Context(), rollout.Ending{State: rollout.Completed}))

	recalled := recall(t, cluster, "v1")
	assert.Equal(t, rollout.Completed, recalled.Keyed.State)
	assert.Equal(t, secondRun, recalled.Account.Owner)
	assert.Empty(t, recalled.Account.Ended)
	assert.Len(t, recalled.Account.Tiers, 2)
	assert.Nil(t, recall(t, cluster, "v2").Keyed)
	assert.Nil(t, recall(t, cluster, "").Keyed)
}

func TestAPlanThatAnotherHasSupersededHasUsedItsKeyUp(t *testing.T) {
	_, cluster, _ := setUp(t)
	write := func(entry, digest, key string) {
		ctx := kube.WithAuthor(t.Context(), rollout.Request{Owner: firstRun}, rollout.Outline{Digest: digest, Key: key})
		_, err := kube.EntriesOf[int](cluster.Record(firstRun)).Put(ctx, entry, 1)
		require.NoError(t, err)
	}
	write("a", "bad", "v1")
	write("b", "bad", "v1")
	require.Nil(t, recall(t, cluster, "v1").Keyed, "its own retry goes on")
	assert.NotContains(t, recall(t, cluster, "").Account.Outline.Key, "v1")

	write("c", "fix", "v2")
	keyed := recall(t, cluster, "v1").Keyed
	require.NotNil(t, keyed)
	assert.Equal(t, rollout.Aborted, keyed.State)
	assert.Equal(t, "bad", keyed.PlanDigest)

	write("d", "fix", "")
	assert.Nil(t, recall(t, cluster, "v2").Keyed, "the same plan with no key only finishes it")

	write("e", "same", "v3")
	require.NoError(t, cluster.Record(firstRun).Conclude(t.Context(), rollout.Ending{State: rollout.Completed, PlanDigest: "same", Key: "v4"}))
	assert.NotNil(t, recall(t, cluster, "v3").Keyed, "a successor that adds no entry")
}

func TestAnOustedInstallationCanNeitherAddToTheRecordNorCloseIt(t *testing.T) {
	_, cluster, _ := setUp(t)
	heir := rollout.Owner{Installation: "other", Name: firstRun.Name, ID: firstRun.ID}
	require.NoError(t, change(t, cluster, firstRun, "db"))
	require.NoError(t, cluster.Record(heir).Oust(t.Context(), []rollout.Owner{firstRun}))

	require.ErrorContains(t, change(t, cluster, firstRun, "web"), "has taken the rollout over")
	require.ErrorContains(t, cluster.Record(firstRun).Conclude(t.Context(), rollout.Ending{State: rollout.Aborted}), "has taken the rollout over")
	require.NoError(t, change(t, cluster, heir, "web"))
	assert.Equal(t, 2, recall(t, cluster, "").Entries)
	assert.Empty(t, recall(t, cluster, "").Barred, "an installation recalls only whom it has barred itself")

	// It may take the rollout back.
	require.NoError(t, cluster.Record(firstRun).Oust(t.Context(), []rollout.Owner{heir}))
	require.NoError(t, change(t, cluster, firstRun, "cache"))
	assert.Equal(t, []rollout.Barred{{Installation: "other", ID: heir.ID}}, recall(t, cluster, "").Barred)
}

func TestARecordThatBeganWithoutAnAccountNeverGetsAPartialOne(t *testing.T) {
	_, cluster, _ := setUp(t)
	_, err := kube.EntriesOf[int](cluster.Record(firstRun)).Put(t.Context(), "db/entry", 1)
	require.NoError(t, err)
	require.NoError(t, change(t, cluster, firstRun, "web"))
	assert.Nil(t, recall(t, cluster, "").Account)
}
