//go:build realnodes && linux

package real_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/system"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/realnodes"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestHooksThatAreCommandsRunInRealContainers(t *testing.T) {
	t.Parallel()
	cluster := shared.Cluster(t)
	push(t, cluster, map[string]realnodes.Image{"hooked:1": {Script: realnodes.Idle}, "hooked:2": {Script: "true; " + realnodes.Idle}})
	s := suite.On(t, cluster.Cluster).Use(suite.Temporal(t))
	(&harness.Suite{Rights: []string{"rbac.systems." + s.Namespace + ".exec=true"}}).Confine(t, cluster.Cluster, s.Namespace+"-exec")
	folder := newGate(t)
	require.NoError(t, os.WriteFile(filepath.Join(folder.dir, "leader"), []byte("db-1\n"), 0o600))
	set := sandbox.StatefulSet("db", 2, sandbox.Image("hooked:1"), sandbox.Template(folder.mount))
	set.Annotations[system.Annotation] = `
kind: hooks
leader: {exec: [grep, -x, "${pod}", /gate/leader]}
handOver: {exec: [sh, -c, 'echo "$1" > /gate/leader; echo "$(hostname) to $1" >> /gate/log', sh, "${successor}"]}
restore: {exec: [sh, -c, 'echo "restore $(hostname)" >> /gate/log']}`
	s.Deploy(set)
	s.Worker()

	s.Run("run", s.Plan(`tiers: [{name: db, workloads: {namespace: $NAMESPACE, names: [statefulset/db], images: {app: "hooked:2"}}}]`))

	log, err := os.ReadFile(filepath.Join(folder.dir, "log"))
	require.NoError(t, err)
	require.Equal(t, "restore db-0\ndb-1 to db-0\nrestore db-1\n", string(log))
}
