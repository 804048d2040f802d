package guard_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

var errOutage = errors.New("connection refused")

// fake gives one answer to every question, about one pod or, with no name, about all.
type fake struct {
	guard.NoOpinion
	pod    string
	needs  []kube.Need
	last   bool
	ruling guard.Ruling
	left   []string
	err    error
	asked  int
}

func (f *fake) Needs(context.Context, guard.Stop) []kube.Need { return f.needs }

func (f *fake) GoesLast(context.Context, guard.Stop) (bool, error) { return f.last, f.err }

func (f *fake) Judge(_ context.Context, stop guard.Stop) (guard.Ruling, error) {
	if f.pod != "" && f.pod != stop.Pod.Name {
		return guard.Ruling{}, nil
	}
	return f.ruling, f.err
}

func (f *fake) Clear(context.Context, guard.Stop) (string, error) {
	f.asked++
	return f.ruling.WaitsFor, f.err
}

func (f *fake) Rejoined(context.Context, guard.Stop) (guard.Ruling, error) { return f.ruling, f.err }

func (f *fake) Cleanup(context.Context, rollout.Request) ([]string, error) { return f.left, f.err }

func waiting(waitsFor string) *fake { return &fake{ruling: guard.Ruling{WaitsFor: waitsFor}} }

func TestARulingHasTheClaimsOfAllGuardsAndTheTextsOfTheFirst(t *testing.T) {
	shard, quorum := rollout.Claim{Of: "shard"}, rollout.Claim{Of: "quorum"}
	set := guard.Set{
		guard.NoOpinion{},
		&fake{ruling: guard.Ruling{Claims: []rollout.Claim{shard}, First: "Reparent", Interrupted: true, Recheck: time.Minute}},
		&fake{ruling: guard.Ruling{Claims: []rollout.Claim{quorum}, First: "Step down", WaitsFor: "a backup", Recheck: time.Second}},
		waiting("an election"),
	}
	want := guard.Ruling{Claims: []rollout.Claim{shard, quorum}, First: "Reparent", Interrupted: true, WaitsFor: "a backup", Recheck: time.Second}
	for _, ask := range []func(context.Context, guard.Stop) (guard.Ruling, error){set.Judge, set.Rejoined} {
		got, err := ask(t.Context(), guard.Stop{})
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestTheErrorOfAnyGuardIsThatOfTheSet(t *testing.T) {
	set := guard.Set{guard.NoOpinion{}, &fake{err: errOutage}, guard.NoOpinion{}}
	_, err := set.GoesLast(t.Context(), guard.Stop{})
	require.ErrorIs(t, err, errOutage)
	_, err = set.Judge(t.Context(), guard.Stop{})
	require.ErrorIs(t, err, errOutage)
	_, err = set.Clear(t.Context(), guard.Stop{})
	require.ErrorIs(t, err, errOutage)
	_, err = set.Rejoined(t.Context(), guard.Stop{})
	require.ErrorIs(t, err, errOutage)
}

func TestAPodGoesLastIfAnyGuardSaysSo(t *testing.T) {
	for want, set := range map[bool]guard.Set{false: {guard.NoOpinion{}, &fake{}}, true: {&fake{}, &fake{last: true}, &fake{}}} {
		last, err := set.GoesLast(t.Context(), guard.Stop{})
		require.NoError(t, err)
		require.Equal(t, want, last)
	}
}

func TestNoGuardClearsAPodThatAnEarlierOneKeeps(t *testing.T) {
	first, last := &fake{}, &fake{}

	waitsFor, err := guard.Set{first, waiting("a backup"), last}.Clear(t.Context(), guard.Stop{})

	require.NoError(t, err)
	require.Equal(t, "a backup", waitsFor)
	require.Equal(t, 1, first.asked)
	require.Zero(t, last.asked)
}

func TestTheNeedsOfAllGuardsAreListed(t *testing.T) {
	dial, nodes := kube.Need{Resource: "pods/portforward"}, kube.Need{Resource: "nodes"}
	set := guard.Set{&fake{needs: []kube.Need{dial}}, guard.NoOpinion{}, &fake{needs: []kube.Need{nodes}}}
	require.Equal(t, []kube.Need{dial, nodes}, set.Needs(t.Context(), guard.Stop{}))
}

func TestEveryGuardCleansUpThoughOneHasAnOutage(t *testing.T) {
	left, err := guard.Set{&fake{left: []string{"a"}}, &fake{err: errOutage}, &fake{left: []string{"b"}}}.Cleanup(t.Context(), rollout.Request{})

	require.ErrorIs(t, err, errOutage)
	require.Equal(t, []string{"a", "b"}, left)
}

func TestWhatThePreflightReports(t *testing.T) {
	refusing := func(pod, shard string) *fake { return &fake{pod: pod, err: rollout.Fail(shard, "has no replica")} }
	for behaviour, c := range map[string]struct {
		set    guard.Set
		reason guard.Reason
		want   rollout.Preview
		err    error
	}{
		"nothing with no guards": {},
		"a drain's wait, once":   {set: guard.Set{waiting("a backup")}, want: rollout.Preview{Warnings: []string{"a drain would now wait for a backup"}}},
		"a tier's wait": {
			set: guard.Set{waiting("a backup")}, reason: guard.Replace, want: rollout.Preview{Warnings: []string{"the rollout would now wait for a backup"}},
		},
		"each refusal once, though the shards' pods alternate": {
			set:  guard.Set{refusing("1", "x"), refusing("2", "y"), refusing("3", "x")},
			want: rollout.Preview{Problems: []string{"x: has no replica", "y: has no replica"}},
		},
		"an outage is no problem of the plan": {set: guard.Set{&fake{err: errOutage}}, err: errOutage},
	} {
		var stops []guard.Stop
		for _, name := range []string{"1", "2", "3"} {
			stops = append(stops, guard.Stop{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}, Reason: c.reason})
		}
		var preview rollout.Preview
		require.ErrorIs(t, c.set.Preflight(t.Context(), stops, &preview), c.err, behaviour)
		require.Equal(t, c.want, preview, behaviour)
	}
}
