package worker

import (
	"cmp"
	"os"
	"os/user"
	"slices"
	"strings"

	"stagger.dev/stagger/rollout"
)

// ThisRunner describes who runs this process, for the status and the locks of the rollouts that it starts or hosts.
func ThisRunner() rollout.Runner {
	runner := runnerIn(os.Getenv)
	if current, err := user.Current(); err == nil {
		runner.User = cmp.Or(runner.User, current.Username)
	}
	runner.Host, _ = os.Hostname()
	return runner.Clipped()
}

// runnerIn reads what GitHub Actions, GitLab, Buildkite, CircleCI and Jenkins say of a job.
func runnerIn(getenv func(string) string) rollout.Runner {
	job := cmp.Or(getenv("CI_JOB_URL"), getenv("BUILDKITE_BUILD_URL"), getenv("CIRCLE_BUILD_URL"), getenv("BUILD_URL"))
	if run := getenv("GITHUB_RUN_ID"); run != "" {
		job = getenv("GITHUB_SERVER_URL") + "/" + getenv("GITHUB_REPOSITORY") + "/actions/runs/" + run
	}
	return rollout.Runner{
		CI:     !slices.Contains([]string{"", "0", "false"}, strings.ToLower(getenv("CI"))),
		Job:    job,
		Commit: cmp.Or(getenv("GITHUB_SHA"), getenv("CI_COMMIT_SHA"), getenv("BUILDKITE_COMMIT"), getenv("CIRCLE_SHA1"), getenv("GIT_COMMIT")),
		User:   cmp.Or(getenv("GITHUB_ACTOR"), getenv("GITLAB_USER_LOGIN")),
	}
}
