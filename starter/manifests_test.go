package starter

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

func TestASubfolderOfManifestsIsReadOrRefusedUnlessItIsLeftOutOnPurpose(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	for _, name := range []string{"k8s/a.yaml", "k8s/jobs/b.yaml", "k8s/.git/c.yaml", "k8s/notes/d.md"} {
		write(name, "{apiVersion: v1, kind: ConfigMap, metadata: {name: "+filepath.Base(name)+"}}")
	}
	require.NoError(t, os.Symlink("..", filepath.Join(dir, "k8s/jobs/loop")))
	read := func(manifests string) (planFile, error) {
		return readPlan(new(cobra.Command), write("plan.yaml", "{apiVersion: stagger/v1, name: a, tiers: [{name: b, workloads: {manifests: ["+manifests+"]}}]}"))
	}

	_, err := read("k8s/")
	require.ErrorContains(t, err, `b.yaml is in a subfolder of the manifests; write "k8s/**"`)
	for manifests, want := range map[string]int{"k8s/**": 2, "k8s/*": 1, "k8s, k8s/jobs/*": 2} {
		file, err := read(manifests)
		require.NoError(t, err, manifests)
		require.Len(t, file.Tiers[0].Workloads.Manifests, want, manifests)
	}
}
