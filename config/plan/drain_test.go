package plan_test

import "testing"

func TestBadDrainExceptionsAreRefused(t *testing.T) {
	const selects, allows = "namespace: batch, selector: app=report, ", "evictJobs: true"
	refusals{
		{selects, "", "exceptions[0]: would select every pod"},
		{"selector: app=report", `selector: ""`, "would match everything"},
		{"app=report", "app report", "is not a label selector"},
		{"namespace: batch", "namespace: Batch", "is not a namespace"},
		{allows, "evictJobs: false", "exceptions[0]: allows nothing"},
		{allows, "forceDeleteAfter: 0s", "exceptions[0].forceDeleteAfter: must be more than zero"},
		{allows, "ignoreDisruptionBudgets: true, waitForZeroBudgets: true", "can't be combined"},
		{allows + "}]", "waitForZeroBudgets: true}], ignoreDisruptionBudgets: true", "has no effect while drain.ignoreDisruptionBudgets"},
	}.run(t)
}
