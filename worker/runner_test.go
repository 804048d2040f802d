package worker

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"stagger.dev/stagger/rollout"
)

func TestARunnerIsDescribedFromItsCISystemsVariables(t *testing.T) {
	for name, c := range map[string]struct {
		env  map[string]string
		want rollout.Runner
	}{
		"a laptop":      {nil, rollout.Runner{}},
		"CI turned off": {map[string]string{"CI": "False"}, rollout.Runner{}},
		"GitLab": {
			map[string]string{"CI": "true", "CI_JOB_URL": "https://gitlab.example/j/7", "GITLAB_USER_LOGIN": "ada", "CI_COMMIT_SHA": "4f2a"},
			rollout.Runner{CI: true, Job: "https://gitlab.example/j/7", User: "ada", Commit: "4f2a"},
		},
		"GitHub": {
			map[string]string{"CI": "true", "GITHUB_SERVER_URL": "https://github.example", "GITHUB_REPOSITORY": "a/b", "GITHUB_RUN_ID": "7"},
			rollout.Runner{CI: true, Job: "https://github.example/a/b/actions/runs/7"},
		},
	} {
		assert.Equal(t, c.want, runnerIn(func(key string) string { return c.env[key] }), name)
	}
}
