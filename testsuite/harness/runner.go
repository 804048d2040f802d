package harness

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/testsuite/sandbox"
)

// NewRunner sets up another machine for the same test. It has the same cluster, name and settings, and a home of its own, so it
// uses an embedded server of its own.
func (s *Stagger) NewRunner() *Stagger {
	runner := newStagger(s.tb, s.Binary)
	runner.Name, runner.Cluster, runner.Namespace = s.Name, s.Cluster, s.Namespace
	runner.env = append(runner.env, slices.DeleteFunc(slices.Clone(s.env[len(runner.env):]), func(entry string) bool {
		return strings.HasPrefix(entry, "TEMPORAL_")
	})...)
	return runner
}

// LoseRunner kills the command that hosts the test's rollout, and lets that be taken over after one second of silence.
func (s *Stagger) LoseRunner(host *Command) {
	s.tb.Helper()
	leases := s.Cluster.Client.CoordinationV1()
	var sign coordinationv1.Lease
	require.NoError(s.tb, sandbox.Until(s.tb.Context(), func(ctx context.Context) error {
		signs, err := leases.Leases("").List(ctx, metav1.ListOptions{LabelSelector: "stagger.dev/sign-of-life"})
		if err != nil {
			return err
		}
		at := slices.IndexFunc(signs.Items, func(l coordinationv1.Lease) bool { return *l.Spec.HolderIdentity == s.Name })
		if at < 0 {
			return errors.New("the rollout has given no sign of life")
		}
		sign = signs.Items[at]
		return nil
	}))
	host.Kill()
	patch := []byte(`{"spec": {"leaseDurationSeconds": 1}}`)
	_, err := leases.Leases(sign.Namespace).Patch(s.tb.Context(), sign.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(s.tb, err)
}
