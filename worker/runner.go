package worker

import (
	"cmp"
	"os"
	"os/user"
	"slices"
	"strings"

	"stagger.dev/stagger/rollout"
)

// ThisRunner describes who runs this process, for the locks of the rollouts that it starts or hosts.
func ThisRunner() rollout.Runner {
	const maxName = 64
	runner := runnerIn(os.Getenv)
	if current, err := user.Current(); err == nil {
		runner.User = cmp.Or(runner.User, current.Username)
	}
	host, _ := os.Hostname()
	runner.User, runner.Host = rollout.Clip(runner.User, maxName), rollout.Clip(host, maxName)
	return runner
}

// runnerIn reads what GitHub Actions, GitLab, Buildkite, CircleCI and Jenkins say of a job.
func runnerIn(getenv func(string) string) rollout.Runner {
	const maxURL = 200
	job := cmp.Or(getenv("CI_JOB_URL"), getenv("BUILDKITE_BUILD_URL"), getenv("CIRCLE_BUILD_URL"), getenv("BUILD_URL"))
	if run := getenv("GITHUB_RUN_ID"); run != "" {
		job = getenv("GITHUB_SERVER_URL") + "/" + getenv("GITHUB_REPOSITORY") + "/actions/runs/" + run
	}
	return rollout.Runner{
		CI:   !slices.Contains([]string{"", "0", "false"}, strings.ToLower(getenv("CI"))),
		Job:  rollout.Clip(job, maxURL),
		User: cmp.Or(getenv("GITHUB_ACTOR"), getenv("GITLAB_USER_LOGIN")),
	}
}
