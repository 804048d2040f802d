package service_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/compose"
)

func TestARolloutOnPostgreSQLOutlivesEachWorkerTheServerAndTheDatabase(t *testing.T) {
	t.Parallel()
	stack := compose.Up(t)
	s := suite.Embedded(t).Use(stack.Temporal)
	ref := deploy(s, 6)
	holdStarts(s)
	workers := []monitored{monitoredWorker(t, s), monitoredWorker(t, s)}
	s.Run("run", "--detach", plan(s, "app:2", ""))

	// Either worker may hold the wait, so both are killed. Each pod becomes Ready while something is dead.
	for i := range workers {
		release := awaitHeld(t, s, 1+i)
		workers[i].Kill()
		release()
		workers[i] = monitoredWorker(t, s)
	}

	release := awaitHeld(t, s, 3)
	stack.KillServer()
	release()
	stack.StartServer()

	release = awaitHeld(t, s, 4)
	stack.Database.Kill()
	release()
	workers[0].await("/readyz", "503 ")
	workers[0].await("/healthz", "200 ")
	require.NoError(t, stack.Database.Start(t.Context()))
	workers[0].await("/readyz", "200 ")

	// The set-up services run again at every `docker compose up`.
	awaitHeld(t, s, 5)
	stack.SetUp("schema")
	stack.SetUp("namespace")
	workers[1].await("/metrics", `rollout="`+s.Name+`",state="Running"`)
	s.Cluster.ReleaseAll(s.Namespace)

	require.Equal(t, "6 units replaced", s.WaitState(s.Name, rollout.Completed).Reason)
	ref.Require(t, rolledSafely(s)...)
}

func TestComposePinsItsImagesChecksHealthAndPublishesOnLoopbackOnly(t *testing.T) {
	t.Parallel()
	services, err := compose.Read(t.Context())
	require.NoError(t, err)
	require.Len(t, services, 8)
	assert.Equal(t, "service:ui-gate", services["ui"].NetworkMode)
	assert.Empty(t, services["ui"].Ports)
	for name, service := range services {
		if service.Image != "" {
			assert.Regexp(t, `:\d+\.\d+`, service.Image, name)
		}
		if name != "schema" && name != "namespace" {
			assert.NotEmpty(t, service.Healthcheck.Test, name)
		}
		for _, port := range service.Ports {
			assert.Equal(t, "127.0.0.1", port.HostIP, "%s, port %s", name, port.Published)
		}
	}
}
