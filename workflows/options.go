package workflows

import (
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

const (
	// heartbeatTimeout is how long a killed worker goes unnoticed.
	heartbeatTimeout = 5 * time.Second
	// retryInterval is the longest pause between two attempts.
	retryInterval = 5 * time.Second
	// queueTimeout is how long a cluster's own task queue may go unserved before the engine says so.
	queueTimeout = 20 * time.Second
	// longest bounds the activities that end when something happens.
	longest = 365 * 24 * time.Hour
	// maxSummary keeps a summary, JSON-escaped, within Temporal's 400 bytes.
	maxSummary = 190
)

// call is how one activity is run.
type call struct {
	activity string
	summary  string
	// cluster sends the activity to that cluster's worker.
	cluster rollout.Cluster
	// attempts of zero retries for ever. Patience is counted in attempts, not time, because attempts are made only while
	// a worker runs.
	attempts int32
	// writes makes a cancelled call wait for the activity to end, so that it can't write behind the workflow's back.
	writes bool
	// timeout bounds one attempt. Zero means no bound.
	timeout time.Duration
	// lapse bounds the wait for a worker.
	lapse time.Duration
}

// attemptsFor is the number of attempts that wait out an outage of this length.
func attemptsFor(patience time.Duration) int32 {
	const whileBackingOff = 5
	return whileBackingOff + int32(min(patience, longest)/retryInterval)
}

func execute[Result, Request any](ctx workflow.Context, c call, request Request) (Result, error) {
	options := workflow.ActivityOptions{
		Summary:             summary(c.summary),
		StartToCloseTimeout: longest,
		HeartbeatTimeout:    heartbeatTimeout,
		WaitForCancellation: c.writes,
		RetryPolicy: &temporal.RetryPolicy{
			InitialInterval: 200 * time.Millisecond,
			MaximumInterval: retryInterval,
			MaximumAttempts: c.attempts,
		},
	}
	if c.timeout > 0 {
		options.StartToCloseTimeout = c.timeout
	}
	if c.cluster.TaskQueue != "" {
		options.TaskQueue, options.ScheduleToStartTimeout = c.cluster.TaskQueue, queueTimeout
	}
	if c.lapse > 0 {
		options.ScheduleToStartTimeout = c.lapse
	}
	var result Result
	err := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), c.activity, request).Get(ctx, &result)
	return result, plainError(err, c.cluster)
}

// none is the result of an activity that has none.
type none struct{}

// errUnserved marks a cluster's own task queue that no worker polls.
var errUnserved = errors.New("no worker is on the task queue")

// plainError strips the SDK's wrapping, which speaks of event IDs, from the error of an activity.
func plainError(err error, cluster rollout.Cluster) error {
	var timeout *temporal.TimeoutError
	var application *temporal.ApplicationError
	switch {
	case errors.As(err, &timeout) && timeout.TimeoutType() == enums.TIMEOUT_TYPE_SCHEDULE_TO_START && cluster.TaskQueue != "":
		return fmt.Errorf("%w %q of cluster %s", errUnserved, cluster.TaskQueue, cluster.Name)
	case errors.As(err, &application):
		return errors.New(application.Message())
	case timeout != nil:
		return errors.New("the worker stopped answering")
	}
	return err
}

func summary(text string) string { return rollout.Clip(rollout.Markdown(text), maxSummary) }
