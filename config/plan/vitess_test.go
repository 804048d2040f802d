package plan_test

import "testing"

func TestABadVitessTierIsRefused(t *testing.T) {
	const operator = "vitessCluster: shop"
	refusals{
		{"vtctld: main", "vtctld: 'vtctld:15999'", "a plan holds no address"},
		{"maxParallelShards: 8", "maxParallelShards: 0", "must be more than zero"},
		{"vtctld: main", "tablets: {selector: a=b}", "can't be combined with tablets, control or gates"},
		{operator, operator + "\n      images: {vttablets: b}", "is not a component of a VitessCluster"},
		{operator, operator + "\n      images: {vtgate: b}\n      expect: {images: {vtgate: b}}", "can't be combined with images"},
		{operator, "tablets: {selector: a=b, images: {a: b}}\n      expect: {images: {a: b}}", "can't be combined with expect"},
		{operator, operator + "\n      maxReplicationLag: 0s", "must be more than zero"},
		{operator, "gates: {selector: a=b}", "needs vitessCluster or"},
		{operator, "tablets: {selector: a=b}\n      images: {a: b}", "put images under tablets and gates"},
		{operator, operator + "\n      images: {vtgate: b}\n      patch: {a: b}", "patch: can't be combined with images"},
	}.run(t)
}
