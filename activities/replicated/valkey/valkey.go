// Package valkey reads Valkey and Redis, under Sentinel or as a Cluster, and moves their primaries.
//
// Begin with Driver.Observe, which finds out how the servers are arranged. sentinel.go and cluster.go each make a view of
// one arrangement, and failover.go moves a primary under Sentinel.
package valkey

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9/logging"

	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/quorum"
	"stagger.dev/stagger/rollout"
)

// Driver is the driver of Valkey and Redis.
type Driver struct{}

var silenceClient = sync.OnceFunc(logging.Disable)

// New returns the driver. It also keeps go-redis from printing on standard error, for the whole process.
func New() Driver {
	silenceClient()
	return Driver{}
}

// servers is what the pods' servers have said.
type servers struct {
	driver.Answers[server]
	pods driver.Pods
	// caughtUp has the replicas that have reached the offset which their primary had when it was asked.
	caughtUp map[string]bool
}

func readServers(ctx context.Context, pods driver.Pods) servers {
	return servers{Answers: driver.AskAll(ctx, pods, readServer), pods: pods}
}

func (s servers) any(holds func(server) bool) bool {
	return slices.ContainsFunc(s.Names(), func(name string) bool { return holds(s.Of[name]) })
}

func (s servers) formCluster() bool {
	return s.any(func(one server) bool { return one.cluster != nil })
}

// Observe implements driver.Driver.
func (Driver) Observe(ctx context.Context, pods driver.Pods) (view quorum.View, err error) {
	s := readServers(ctx, pods)
	s.caughtUp = driver.AskAll(ctx, pods, s.catchesUp).Of
	if s.formCluster() {
		view = clusterView(s)
	} else if view, err = s.viewWithSentinels(driver.AskAll(ctx, pods, readSentinel)); err != nil {
		return view, err
	}
	view.Format = s.newestSeries()
	return view, nil
}

func (s servers) viewWithSentinels(sentinels driver.Answers[sentinel]) (quorum.View, error) {
	switch silence := sentinels.RequireAny(); {
	case len(s.Of) == 0:
		return quorum.View{}, s.RequireAny()
	case silence == nil:
		return sentinelView(s, sentinels), nil
	case s.any(func(one server) bool { return one.watched }):
		return quorum.View{}, fmt.Errorf("the servers have Sentinels, which need the same name in their set's annotation "+
			"if they run apart: %w", silence)
	}
	if onlyReplicas := len(s.Errors) == 0 && !s.any(server.isPrimary); onlyReplicas {
		return quorum.View{}, rollout.Fail("", "all its pods are replicas; give the annotation of their primary's set the same name")
	}
	return s.plainView(), nil
}

// plainView is for servers that nothing would fail over.
func (s servers) plainView() quorum.View {
	view := quorum.View{Members: map[string]quorum.Member{}}
	var names []string
	for _, pod := range s.pods {
		names = append(names, pod.Name)
		view.Members[pod.Name] = s.member(pod.Name, s.primaryOf(s.Of[pod.Name]))
	}
	primaries := slices.DeleteFunc(s.Names(), func(name string) bool { return s.Of[name].replica })
	for _, primary := range primaries {
		own := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			other := s.primaryOf(s.Of[name])
			return other != "" && other != primary
		})
		g := s.dataGroup("the data, with no Sentinel and no Cluster,", primary, own, view.Members)
		g.Succession = quorum.Never
		view.Groups = append(view.Groups, g)
	}
	if len(primaries) == 0 {
		view.Busy = "one of these pods to be a primary"
	}
	return view
}

// primaryOf names the pod of the primary whose history a server shares, or returns "".
func (s servers) primaryOf(one server) string {
	for name, other := range s.Of {
		if !other.replica && other.history == one.history {
			return name
		}
	}
	return ""
}

func (s servers) catchesUp(ctx context.Context, pod driver.Pod) (bool, error) {
	own := s.Of[pod.Name]
	primary, found := s.Of[s.primaryOf(own)]
	if !found || !own.linked {
		return false, nil
	}
	if own.offset >= primary.offset {
		return true, nil
	}
	c := connect(pod, pod.Declared.Port)
	defer c.Close()
	return driver.Await(ctx, pod.MaxLag(), func() (bool, error) {
		now, err := c.server(ctx)
		return now.offset >= primary.offset, err
	})
}

// member judges a server that should be a primary, or follow it.
func (s servers) member(name, primary string) quorum.Member {
	own, answered := s.Of[name]
	if !answered {
		return quorum.Member{NotBack: driver.Silence(s.Errors[name])}
	}
	member := quorum.Member{Version: own.version}
	switch {
	case own.loading:
		member.NotBack, member.Recovering = "is loading its data", true
	case name == primary && !own.replica:
	case !own.replica:
		member.NotBack = "takes itself for a primary"
	case !own.linked:
		member.NotBack = "has no link to its primary"
	case s.primaryOf(own) != primary || primary == "":
		member.NotBack = "does not follow the primary"
	case !s.caughtUp[name]:
		member.NotBack = driver.Lagging(s.pods.Named(name))
	}
	return member
}

// dataGroup is a primary with its replicas, as judged.
func (s servers) dataGroup(name, primary string, members []string, judged map[string]quorum.Member) quorum.Group {
	g := quorum.Group{Name: name, Leader: primary, Members: members}
	for _, member := range members {
		if state, hasPod := judged[member]; hasPod && state.NotBack == "" {
			g.InSync = append(g.InSync, member)
		}
	}
	g.Need = max(quorum.Copies(len(members)), 1+s.Of[primary].minReplicas)
	return g
}

// newestSeries is the newest that any server runs. What that has saved, an older one may not read.
func (s servers) newestSeries() string {
	var newest driver.Series
	for _, one := range s.Of {
		if series := driver.SeriesOf(one.version); series.Compare(newest) > 0 {
			newest = series
		}
	}
	if !newest.Known() {
		return ""
	}
	return newest.String()
}

// HandOver implements driver.Driver.
func (Driver) HandOver(ctx context.Context, pods driver.Pods, move driver.Move) error {
	s := readServers(ctx, pods)
	if !s.formCluster() {
		return failOver(ctx, s, move)
	}
	// With neither FORCE nor TAKEOVER, the primary pauses its clients until the replica has all its writes.
	successor := pods.Named(move.To)
	c := connect(successor, successor.Declared.Port)
	defer c.Close()
	return c.explain(c.ClusterFailover(ctx).Err())
}

// Step implements driver.Stepper.
func (Driver) Step(from, to driver.Series, _ string) driver.Step {
	switch {
	case to.Major < from.Major:
		return driver.Step{Impossible: "would have older servers load the snapshots of newer ones"}
	case to.Compare(from) > 0:
		return driver.Step{Irreversible: "one server runs the new version, whose snapshots an older one may not load"}
	}
	return driver.Step{}
}
