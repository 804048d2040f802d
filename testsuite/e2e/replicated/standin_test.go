package replicated_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"stagger.dev/stagger/config/system"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// The annotations of a standIn: one with a leader, and one in which every pod needs notice.
const (
	withLeader = `
kind: hooks
name: orders
leader: {http: {port: 8008, path: /leader}}
handOver: {http: {port: 8008, path: "/hand-over?to=${successor}", method: POST}}
back: {http: {port: 8008, path: /back}}`
	withNotices = `
kind: hooks
handOver: {http: {port: 8008, path: /notice, method: PUT}}
restore: {http: {port: 8008, path: "/restore?pod=${pod}", method: PUT}}
back: {http: {port: 8008, path: /back}}`
)

// standIn is a replicated system whose every step a test can hold. A member is Ready at once, and in sync a second later.
// It answers hooks, and also as Patroni, with its image's tag as the version.
type standIn struct {
	stage
	ref *referee.Referee

	mutex  sync.Mutex
	leader string
	// inSyncAt has each member that runs.
	inSyncAt map[string]time.Time
	// acts lists the calls that change something, and harm the stops that came too early.
	acts, harm []string
	// holdsHandOvers leaves each request for one with no answer and no effect.
	holdsHandOvers bool
}

func declared(name string, replicas int32, annotation string, options ...sandbox.Option) *appsv1.StatefulSet {
	set := sandbox.StatefulSet(name, replicas, options...)
	set.Annotations[system.Annotation] = annotation
	return set
}

func acrossZones() sandbox.Option { return sandbox.AcrossZones("a", "b", "c") }

// newStandIn deploys objects in the shared sandbox. db-0 leads.
func newStandIn(t *testing.T, objects ...runtime.Object) *standIn {
	t.Parallel()
	s := &standIn{stage: stage{suite.Service(t), t}, leader: "db-0", inSyncAt: map[string]time.Time{}}
	s.Cluster.Script(s.Namespace, "", sandbox.Script{Runtime: s.run})
	s.Cluster.Script(s.Namespace, "app:crash", sandbox.Script{Outcome: sandbox.CrashLoop})
	s.ref = s.Deploy(objects...)
	return s
}

func (s *standIn) with(edit func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	edit()
}

func (s *standIn) seen() (acts, harm []string) {
	s.with(func() { acts, harm = slices.Clone(s.acts), slices.Clone(s.harm) })
	return acts, harm
}

func (s *standIn) actsSoFar() []string {
	acts, _ := s.seen()
	return acts
}

func (s *standIn) inSync(pod string) bool {
	at := s.inSyncAt[pod]
	return !at.IsZero() && time.Now().After(at)
}

func (s *standIn) run(ctx context.Context, c *sandbox.Container) error {
	name := c.Pod.Name
	s.with(func() { s.inSyncAt[name] = time.Now().Add(time.Second) })
	err := sandbox.ServeHTTP(8008, func(*sandbox.Container) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, c.Pod) })
	})(ctx, c)
	s.with(func() {
		for other := range s.inSyncAt {
			if other != name && !s.inSync(other) {
				s.harm = append(s.harm, fmt.Sprintf("%s stopped while %s was not in sync", name, other))
			}
		}
		s.acts, s.inSyncAt[name] = append(s.acts, "stop "+name), time.Time{}
	})
	return err
}

func (s *standIn) serve(w http.ResponseWriter, r *http.Request, pod *corev1.Pod) {
	passes, held := true, false
	s.with(func() {
		switch r.URL.Path {
		case "/leader":
			passes = s.leader == pod.Name
		case "/back":
			passes = s.inSync(pod.Name)
		case "/notice":
			s.acts = append(s.acts, "notice "+pod.Name)
		case "/restore":
			s.acts = append(s.acts, "restore "+r.FormValue("pod"))
		case "/hand-over", "/switchover":
			request := struct{ Candidate string }{r.FormValue("to")}
			_ = json.NewDecoder(r.Body).Decode(&request)
			s.acts = append(s.acts, "hand over to "+request.Candidate)
			if held = s.holdsHandOvers; !held {
				s.leader = request.Candidate
			}
		default:
			fmt.Fprint(w, s.asPatroni(r.URL.Path, pod))
		}
	})
	if held {
		<-r.Context().Done()
	}
	if !passes {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func (s *standIn) asPatroni(path string, pod *corev1.Pod) string {
	var members, senders []string
	for _, name := range slices.Sorted(maps.Keys(s.inSyncAt)) {
		role := map[bool]string{true: "leader", false: "replica"}[name == s.leader]
		members = append(members, fmt.Sprintf(`{"name": %q, "role": %q}`, name, role))
		if s.inSync(name) {
			senders = append(senders, fmt.Sprintf(`{"application_name": %q, "state": "streaming"}`, name))
		}
	}
	// An image named by its digest has a version too, which no tag gives away.
	image := pod.Spec.Containers[0].Image
	major, _ := strconv.Atoi(image[len(image)-2:])
	role := map[bool]string{true: "primary", false: "replica"}[pod.Name == s.leader]
	return map[string]string{
		"/config":  "{}",
		"/cluster": `{"members": [` + strings.Join(members, ",") + `]}`,
		"/patroni": fmt.Sprintf(`{"state": "running", "role": %q, "server_version": %d0001, "replication": [%s]}`, role, major, strings.Join(senders, ",")),
	}[path]
}
