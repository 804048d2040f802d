package plan_test

import "testing"

func TestBadNodePoolsAreRefused(t *testing.T) {
	refusals{
		{"order: AvailabilityZone", "order: Parallel", "zoneOrder: has no effect under order Parallel"},
		{"maxSurge: 1", "maxSurge: 0", "no node could be replaced"},
		{"app=debezium", "app debezium", "stopFirst"},
		{"name: TestB", "name: TestA", "pools[1].name"},
		{", karpenter: {nodePool: general}", "", "needs one of aws, clusterAPI, karpenter, inPlace, migrate"},
		{"karpenter: {nodePool: general}", "migrate: {from: pool=red, to: pool=green}", "to: is another pool's too"},
		{"from: pool=blue, ", "", "from: is required"},
		{"to: pool=green", "to: pool=blue", "to: is the same as from"},
		{"to: pool=green", `to: ""`, "to: is"},
		{"action: remove}", "action: remove}, olderThan: 720h", "olderThan: has no effect on a migration"},
		{"launchTemplateVersion: $Latest", "tags: {a: b}", "tags: can't be combined with autoScalingGroup"},
		{"$Latest", "Latest", `did you mean "$Latest"?`},
		{"fleet/test-b", "test-b", "has no namespace"},
		{", action: reboot", "", "action: is required"},
		{"action: reboot}", "action: reboot}, olderThan: 720h", "olderThan: has no effect on an inPlace pool"},
		{"deleteEmptyDirData: true", "forceDeleteAfter: 0s", "forceDeleteAfter: must be more than zero"},
		{"deleteEmptyDirData: true", "ignoreDisruptionBudgets: true, waitForZeroBudgets: true", "can't be combined"},
	}.run(t)
}
