package kube_test

import (
	"context"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
)

// silence is a server's wait before it answers.
type silence struct {
	// asked has a value for each request that waits.
	asked chan struct{}
	ended chan struct{}
	end   func()
}

func newSilence() *silence {
	s := &silence{asked: make(chan struct{}, 16), ended: make(chan struct{})}
	s.end = sync.OnceFunc(func() { close(s.ended) })
	return s
}

func (s *silence) keep() {
	s.asked <- struct{}{}
	<-s.ended
}

func TestASilentClusterDelaysNoOtherNorACallerWhoGivesUp(t *testing.T) {
	t.Parallel()
	silence := newSilence()
	defer silence.end()
	file := api.NewConfig()
	for name, handle := range map[string]http.HandlerFunc{
		"quick": func(w http.ResponseWriter, _ *http.Request) { identify(w, "quick") },
		"slow": func(w http.ResponseWriter, _ *http.Request) {
			silence.keep()
			identify(w, "slow")
		},
	} {
		file.Clusters[name] = &api.Cluster{Server: serve(t, handle)}
		file.Contexts[name] = &api.Context{Cluster: name}
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*file, path))
	fleet := newFleet(t, config.Settings{Kubeconfig: path})
	patient := make(chan error, 1)
	go func() {
		_, err := fleet.Connect(t.Context(), rollout.Cluster{Name: "slow"})
		patient <- err
	}()
	<-silence.asked

	quick, err := fleet.Connect(t.Context(), rollout.Cluster{Name: "quick"})
	require.NoError(t, err)
	require.Equal(t, "quick", quick.Identity())
	gaveUp, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = fleet.Connect(gaveUp, rollout.Cluster{Name: "slow"})
	require.ErrorIs(t, err, context.Canceled)

	silence.end()
	require.NoError(t, <-patient, "the others were answered before its attempt timed out")
}

func TestAWriterOfTheRecordCanGiveUpBehindOneThatHangs(t *testing.T) {
	t.Parallel()
	silence := newSilence()
	defer silence.end()
	cluster := connect(t, servedBy(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "configmaps") {
			silence.keep()
		}
		identify(w, "slow")
	}))
	entries := kube.EntriesOf[int](cluster.Record(rollout.Owner{Name: "shop"}))
	hanging := make(chan error, 1)
	go func() {
		_, err := entries.Put(t.Context(), "first", 1)
		hanging <- err
	}()
	<-silence.asked

	gaveUp, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := entries.Put(gaveUp, "second", 2)

	require.ErrorIs(t, err, context.Canceled)
	require.Empty(t, hanging)
}
