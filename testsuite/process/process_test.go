package process_test

import (
	"context"
	"io"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/process"
)

func TestAChildThatExitsEarlyIsReportedWithItsLog(t *testing.T) {
	child, err := process.StartLogged(exec.Command("sh", "-c", "echo port taken; exit 4"), filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	err = child.WaitReady(t.Context(), func(context.Context) error { return io.EOF })
	require.ErrorContains(t, err, "exit status 4")
	require.ErrorContains(t, err, "port taken")
}

func TestNoSubnetIsHandedOutTwiceUntilItIsReleased(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	held := map[int]*process.Reservation{}
	for range 254 {
		subnet, err := process.ReserveSubnet()
		require.NoError(t, err)
		require.NotContains(t, held, subnet.Number)
		held[subnet.Number] = subnet
		t.Cleanup(subnet.Release)
	}
	_, err := process.ReserveSubnet()
	require.ErrorContains(t, err, "is taken")
	held[7].Release()
	subnet, err := process.ReserveSubnet()
	require.NoError(t, err)
	defer subnet.Release()
	require.Equal(t, 7, subnet.Number)
}
