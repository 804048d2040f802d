// Package patroni reads PostgreSQL under Patroni, and asks for a switchover. Begin with Driver.Observe.
package patroni

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/quorum"
	"stagger.dev/stagger/rollout"
)

// Driver is the driver of Patroni.
type Driver struct{}

// reading is what the store and the members have said.
type reading struct {
	cluster  cluster
	settings settings
	nodes    driver.Answers[node]
	// caughtUp has the replicas that have replayed all that the leader had written when it was asked.
	caughtUp map[string]bool
}

// Observe implements driver.Driver. The store may be stale, so each member is asked too.
func (Driver) Observe(ctx context.Context, pods driver.Pods) (quorum.View, error) {
	r := reading{nodes: driver.AskAll(ctx, pods, readNode)}
	if err := r.nodes.RequireAny(); err != nil {
		return quorum.View{}, err
	}
	witness := r.nodes.Names()[0]
	for name, n := range r.nodes.Of {
		if n.leads() {
			witness = name
		}
	}
	if err := r.readStore(ctx, pods.Named(witness)); err != nil {
		return quorum.View{}, err
	}
	if leader := r.nodes.Of[witness]; leader.leads() {
		r.caughtUp = driver.AskAll(ctx, pods, func(ctx context.Context, pod driver.Pod) (bool, error) {
			return r.catchesUp(ctx, pod, leader.position())
		}).Of
	}
	return r.view(pods), nil
}

func (r *reading) readStore(ctx context.Context, pod driver.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, driver.AnswerTimeout)
	defer cancel()
	if err := get(ctx, pod, "/cluster", &r.cluster); err != nil {
		return err
	}
	return get(ctx, pod, "/config", &r.settings)
}

func (r *reading) catchesUp(ctx context.Context, pod driver.Pod, position int64) (bool, error) {
	first := r.nodes.Of[pod.Name]
	if first.State != running || first.position() >= position {
		return first.State == running, nil
	}
	return driver.Await(ctx, pod.MaxLag(), func() (bool, error) {
		n, err := readNode(ctx, pod)
		return n.position() >= position, err
	})
}

func (r *reading) view(pods driver.Pods) quorum.View {
	view := quorum.View{Members: map[string]quorum.Member{}}
	g := quorum.Group{Name: "the cluster", Succession: quorum.Never}
	for _, pod := range pods {
		member := r.member(pod)
		view.Members[pod.Name] = member
		g.Members = append(g.Members, pod.Name)
		if member.NotBack == "" {
			g.InSync = append(g.InSync, pod.Name)
		}
		// A member that is down has left the store, and its tags with it.
		if listed := r.cluster.find(pod.Name); !listed.leads() && listed.mayLead() {
			g.Succession = quorum.ByHandOver
		}
	}
	for _, listed := range r.cluster.Members {
		r.addListed(&g, listed, view.Members)
	}
	g.Need = max(quorum.Copies(len(g.Members)), 1+r.settings.standbysRequired())
	view.Groups, view.Busy = []quorum.Group{g}, r.busy(g)
	view.Format = view.Members[g.Leader].Version
	return view
}

// addListed adds to the group what the store says of one member.
func (r *reading) addListed(g *quorum.Group, listed listedMember, members map[string]quorum.Member) {
	name := listed.Name
	if _, hasPod := members[name]; !hasPod {
		name = driver.Podless(name)
		g.Members = append(g.Members, name)
		if r.streams(listed.Name) && listed.hasNoLag() {
			g.InSync = append(g.InSync, name)
		}
	}
	switch {
	case listed.leads():
		g.Leader = name
	case r.settings.mayTakeOver(listed):
		g.Successors = append(g.Successors, name)
	}
}

func (r *reading) member(pod driver.Pod) quorum.Member {
	n, answered := r.nodes.Of[pod.Name]
	if !answered {
		return quorum.Member{NotBack: driver.Silence(r.nodes.Errors[pod.Name])}
	}
	member := quorum.Member{}
	if n.ServerVersion > 0 {
		member.Version = strconv.Itoa(n.ServerVersion / 10000)
	}
	listed := r.cluster.find(pod.Name)
	switch {
	case n.State != running:
		member.NotBack = "is in the state " + strconv.Quote(n.State)
		member.Recovering = slices.Contains([]string{"starting", "creating replica", "restarting"}, n.State)
	case listed.Name == "":
		member.NotBack = "is not in Patroni's list of members under its pod's name"
	case listed.leads() != n.leads():
		member.NotBack = "is changing its role"
	case n.leads():
	case !r.streams(pod.Name):
		member.NotBack = "is not streaming"
	case !r.caughtUp[pod.Name]:
		member.NotBack, member.Recovering = driver.Lagging(pod), true
	}
	return member
}

// streams reports whether some member sends its log to a replica. Before 3.0.4 Patroni calls a replica running either way.
func (r *reading) streams(replica string) bool {
	for _, n := range r.nodes.Of {
		if slices.Contains(n.Replication, sender{Replica: replica, State: "streaming"}) {
			return true
		}
	}
	return false
}

func (r *reading) busy(g quorum.Group) string {
	switch {
	case r.cluster.Pause:
		return "Patroni to be resumed, since it fails over to nobody while it is paused"
	case r.cluster.ScheduledSwitchover != nil:
		return "Patroni's scheduled switchover to be made or flushed"
	case g.Leader == "":
		return "Patroni to elect a leader"
	case !slices.Contains(g.InSync, g.Leader):
		return "the leader " + g.Leader + " to be running in a pod of these sets"
	}
	return ""
}

// HandOver implements driver.Driver. The request names the leader, so a stale one moves nothing.
func (Driver) HandOver(ctx context.Context, pods driver.Pods, move driver.Move) error {
	body, err := json.Marshal(switchover{Leader: move.From, Candidate: move.To})
	if err != nil {
		return err
	}
	leader := pods.Named(move.From)
	answer, err := leader.Call(ctx, driver.Request{Method: http.MethodPost, Port: leader.Declared.Port, Path: "/switchover", Body: string(body)})
	const maxQuote = 200
	switch {
	case err != nil:
		return err
	case answer.Denied():
		return driver.Denied(leader, fmt.Sprintf("POST /switchover has the status %d", answer.Status))
	case !answer.OK():
		return fmt.Errorf("POST /switchover has the status %d: %s", answer.Status, rollout.Clip(string(answer.Body), maxQuote))
	}
	return nil
}

// Step implements driver.Stepper.
func (Driver) Step(from, to driver.Series, _ string) driver.Step {
	if from.Major != to.Major {
		return driver.Step{Impossible: "changes the major version of PostgreSQL, across which nothing replicates; use pg_upgrade"}
	}
	return driver.Step{}
}
