// Package etcd reads an etcd cluster, and moves its lead. Begin with Driver.Observe.
package etcd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/quorum"
)

// Driver is the driver of etcd.
type Driver struct{}

// report is what one member says.
type report struct {
	*etcdserverpb.StatusResponse
	members []*etcdserverpb.Member
	// caughtUp says that it has answered a linearizable read, for which it must have applied all that was committed.
	caughtUp bool
}

func (r report) id() uint64 { return r.Header.GetMemberId() }

// Observe implements driver.Driver.
func (Driver) Observe(ctx context.Context, pods driver.Pods) (quorum.View, error) {
	reports := driver.AskAll(ctx, pods, read)
	if err := reports.RequireAny(); err != nil {
		return quorum.View{}, err
	}
	// The member that is furthest along knows best who the members are.
	witness := slices.MaxFunc(reports.Names(), func(a, b string) int { return compareProgress(reports.Of[a], reports.Of[b]) })
	view := viewOf(pods, reports, reports.Of[witness])
	view.Format = clusterVersion(ctx, pods.Named(witness))
	return view, nil
}

func compareProgress(a, b report) int {
	return slices.Compare([]uint64{a.RaftTerm, a.RaftIndex}, []uint64{b.RaftTerm, b.RaftIndex})
}

func read(ctx context.Context, pod driver.Pod) (r report, err error) {
	c, err := connect(ctx, pod)
	if err != nil {
		return r, err
	}
	defer c.Close()
	if r.StatusResponse, err = c.maintenance().Status(ctx, &etcdserverpb.StatusRequest{}); err != nil {
		return r, c.explain(err)
	}
	list, err := etcdserverpb.NewClusterClient(c.ActiveConnection()).MemberList(ctx, &etcdserverpb.MemberListRequest{})
	if err != nil {
		return r, c.explain(err)
	}
	r.members = list.Members
	reading, cancel := context.WithTimeout(ctx, pod.MaxLag())
	defer cancel()
	_, err = c.Get(reading, "health")
	// The permission is checked after the read has gone through Raft.
	r.caughtUp = err == nil || errors.Is(err, rpctypes.ErrPermissionDenied)
	return r, nil
}

func viewOf(pods driver.Pods, reports driver.Answers[report], witness report) quorum.View {
	view := quorum.View{Members: map[string]quorum.Member{}}
	voters := quorum.Group{Name: "the quorum"}
	placed := map[string]bool{}
	for _, member := range witness.members {
		name := podOf(member, pods, reports)
		placed[name] = true
		if member.IsLearner {
			continue
		}
		voters.Members = append(voters.Members, name)
		if member.ID == witness.Leader {
			voters.Leader = name
		}
	}
	for _, pod := range pods {
		r, answered := reports.Of[pod.Name]
		member := quorum.Member{Unidentified: !answered && !placed[pod.Name]}
		if answered {
			member.Version, member.NotBack = r.Version, trouble(pod, r, witness, placed[pod.Name])
		} else {
			member.NotBack = driver.Silence(reports.Errors[pod.Name])
		}
		view.Members[pod.Name] = member
		if member.NotBack == "" && slices.Contains(voters.Members, pod.Name) {
			voters.InSync = append(voters.InSync, pod.Name)
		}
	}
	voters.Need, voters.Successors = quorum.Majority(len(voters.Members)), voters.InSync
	view.Groups = []quorum.Group{voters}
	switch {
	case voters.Leader == "":
		view.Busy = "etcd to elect a leader"
	case len(witness.Errors) > 0:
		view.Busy = "etcd's alarm to be cleared: " + strings.Join(witness.Errors, ", ")
	}
	return view
}

// trouble says why a member that answers is not back, or returns "".
func trouble(pod driver.Pod, r, witness report, placed bool) string {
	switch {
	case !placed:
		return "is not a member of the same cluster as the others"
	case r.Leader == 0, r.Leader != witness.Leader:
		return "does not follow the leader"
	case !r.caughtUp && !r.IsLearner:
		return driver.Lagging(pod)
	}
	return ""
}

// podOf names a member by the pod that answers with its ID. Failing that, a silent pod may have its name or its address.
func podOf(member *etcdserverpb.Member, pods driver.Pods, reports driver.Answers[report]) string {
	for name, r := range reports.Of {
		if r.id() == member.ID {
			return name
		}
	}
	hosts := []string{member.Name}
	for _, peer := range member.PeerURLs {
		if address, err := url.Parse(peer); err == nil {
			hosts = append(hosts, address.Hostname())
		}
	}
	for _, host := range hosts {
		if name := pods.At(host); reports.Errors[name] != nil {
			return name
		}
	}
	return driver.Podless(fmt.Sprintf("%x", member.ID))
}

// clusterVersion is the series that the whole cluster has agreed on, or "".
func clusterVersion(ctx context.Context, pod driver.Pod) string {
	ctx, cancel := context.WithTimeout(ctx, driver.AnswerTimeout)
	defer cancel()
	var versions struct {
		Cluster string `json:"etcdcluster"`
	}
	answer, err := pod.Call(ctx, driver.Request{Method: http.MethodGet, Port: pod.Declared.Port, Path: "/version"})
	if err != nil || json.Unmarshal(answer.Body, &versions) != nil {
		return ""
	}
	return versions.Cluster
}

// HandOver implements driver.Driver. Only a leader takes the request, so a stale one moves nothing.
func (Driver) HandOver(ctx context.Context, pods driver.Pods, move driver.Move) error {
	successor, err := read(ctx, pods.Named(move.To))
	if err != nil {
		return fmt.Errorf("ask %s for its ID: %w", move.To, err)
	}
	c, err := connect(ctx, pods.Named(move.From))
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = c.maintenance().MoveLeader(ctx, &etcdserverpb.MoveLeaderRequest{TargetID: successor.id()})
	return c.explain(err)
}

// Step implements driver.Stepper.
func (Driver) Step(from, to driver.Series, format string) driver.Step {
	switch agreed := driver.SeriesOf(format); {
	case to.Major != from.Major, to.Minor > from.Minor+1:
		return driver.Step{Impossible: "skips a minor version, and etcd takes one at a time"}
	case to.Compare(agreed) < 0:
		return driver.Step{Impossible: "needs etcd's downgrade to be enabled first, since the cluster is at " + agreed.String()}
	case to.Compare(from) > 0:
		return driver.Step{Irreversible: "every member has the new version"}
	}
	return driver.Step{}
}
