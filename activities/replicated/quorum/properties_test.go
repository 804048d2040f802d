package quorum_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"stagger.dev/stagger/activities/replicated/quorum"
	"stagger.dev/stagger/testsuite/property"
)

func subset(t *rapid.T, of []string, label string, oneIn int) (some []string) {
	for _, name := range of {
		if rapid.IntRange(1, oneIn).Draw(t, label) == 1 {
			some = append(some, name)
		}
	}
	return some
}

// drawSystem draws healthy groups that overlap, and that can each spare a member.
func drawSystem(t *rapid.T, maxGroups int) (quorum.Facts, []string) {
	f := quorum.Facts{View: quorum.View{Members: map[string]quorum.Member{}}, Pods: map[string]quorum.Pod{}}
	for i := range rapid.IntRange(2, 7).Draw(t, "pods") {
		name := fmt.Sprint("p", i)
		f.Members[name], f.Pods[name] = quorum.Member{}, quorum.Pod{Ready: true, Outdated: true, Zone: fmt.Sprint("z", i%3)}
	}
	names := slices.Sorted(maps.Keys(f.Pods))
	for i := range rapid.IntRange(1, maxGroups).Draw(t, "groups") {
		members := rapid.Permutation(names).Draw(t, "members")[:rapid.IntRange(2, len(names)).Draw(t, "size")]
		f.Groups = append(f.Groups, quorum.Group{
			Name: fmt.Sprint("g", i), Members: members, InSync: slices.Clone(members), Successors: members,
			Need: rapid.IntRange(1, len(members)-1).Draw(t, "need"), Leader: members[0],
		})
	}
	return f, names
}

func working(f quorum.Facts, g quorum.Group) (members int) {
	for _, member := range g.InSync {
		if !f.Pods[member].Going {
			members++
		}
	}
	return members
}

func groupNamed(f quorum.Facts, name string) *quorum.Group {
	return &f.Groups[slices.IndexFunc(f.Groups, func(g quorum.Group) bool { return g.Name == name })]
}

// Here nothing that is stopped comes back, as if several rollouts were at work together.
func TestNoSeriesOfStopsCostsAGroupItsQuorumOrItsLeader(t *testing.T) {
	stops, waits := 0, 0
	property.Check(t, func(t *rapid.T) {
		f, names := drawSystem(t, 4)
		f.RollingBack, f.AcceptOutage = rapid.Bool().Draw(t, "rollback"), rapid.Bool().Draw(t, "accept")
		for i, g := range f.Groups {
			behind := subset(t, g.Members, "behind", 5)
			f.Groups[i].InSync = slices.DeleteFunc(g.InSync, func(member string) bool { return slices.Contains(behind, member) })
		}
		for _, name := range subset(t, names, "not ready", 4) {
			f.Pods[name] = quorum.Pod{}
		}
		for _, name := range rapid.SliceOfN(rapid.SampledFrom(names), 1, 20).Draw(t, "asked") {
			switch d := f.Decide(name); d.Action {
			case quorum.HandOver:
				g := groupNamed(f, d.Move.Group)
				require.Contains(t, g.InSync, d.Move.To)
				require.False(t, f.Pods[d.Move.To].Going)
				require.NotEqual(t, name, d.Move.To)
				g.Leader = d.Move.To
			case quorum.Stop:
				stops++
				f.Pods[name] = quorum.Pod{Going: true}
				require.False(t, f.Leads(name))
				for _, g := range f.Groups {
					require.True(t, !slices.Contains(g.Members, name) || working(f, g) >= g.Need, "%s without %s", g.Name, name)
				}
			default:
				waits++
				require.Equal(t, quorum.Wait, d.Action)
				require.NotEmpty(t, d.Reason)
			}
		}
	})
	require.Positive(t, stops)
	require.Positive(t, waits)
}

// In hashicorp/vault#9134 step-downs kept electing old nodes, and each one stalled the traffic.
func TestAHealthySystemIsRolledToItsEndWithOneMoveOfTheLead(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		f, names := drawSystem(t, 1)
		leader := f.Groups[0].Leader
		followers := slices.DeleteFunc(rapid.Permutation(names).Draw(t, "order"), func(name string) bool { return name == leader })
		for _, name := range followers {
			require.Equal(t, quorum.Stop, f.Decide(name).Action)
			f.Pods[name] = quorum.Pod{Ready: true, Doomed: rapid.Bool().Draw(t, "doomed")}
		}

		d := f.Decide(leader)
		require.Equal(t, quorum.HandOver, d.Action)
		someStays := slices.ContainsFunc(f.Groups[0].Members[1:], func(name string) bool { return !f.Pods[name].Doomed })
		require.Equal(t, !someStays, f.Pods[d.Move.To].Doomed)

		f.Groups[0].Leader = d.Move.To
		require.Equal(t, quorum.Stop, f.Decide(leader).Action)
	})
}
