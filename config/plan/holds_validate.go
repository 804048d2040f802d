package plan

import (
	"strings"
	"time"

	"stagger.dev/stagger/config/strict"
)

const (
	// maxQuery bounds a text that is stored in the history with every slice of a check.
	maxQuery    = 16 << 10
	minInterval = Duration(100 * time.Millisecond)
	// maxInterval keeps the wait for one sample within one activity.
	maxInterval = Duration(5 * time.Minute)
)

// validateHolds checks a list of holds, and adds the names of its approvals to those of the plan.
func validateHolds(at strict.Field, holds []Hold, approvals unique) {
	for i, hold := range holds {
		at := at.Index(i)
		approval := at.Key("approval")
		at.ExactlyOne(
			strict.If("approval", approval.Written()),
			strict.If("soak", at.Key("soak").Written()),
			strict.If("check", hold.Check != nil),
		)
		if approval.Written() {
			CheckName(approval, hold.Approval)
			approvals.add(approval, hold.Approval)
		}
		checkPositive(at.Key("soak"), hold.Soak)
		if check := hold.Check; check != nil {
			check.validate(at.Key("check"))
			if check.Timeout > 0 && check.Timeout <= check.For {
				at.Key("check").Key("timeout").Refuse("must be longer than `for` (%s), which it includes", check.For)
			}
		}
	}
}

// validateDuring checks the holds of a `during`, which run beside the rollout and so can only be checks.
func validateDuring(at strict.Field, holds []Hold) {
	for i, hold := range holds {
		at := at.Index(i)
		if hold.Check == nil || at.Key("approval").Written() || at.Key("soak").Written() {
			at.Refuse("during takes only checks; put an approval or a soak under before or after")
			continue
		}
		hold.Check.validate(at.Key("check"))
	}
}

func (c Check) validate(at strict.Field) {
	at.ExactlyOne(strict.If("prometheus", c.Prometheus != ""), strict.If("webhook", c.Webhook != ""))
	checkPositive(at.Key("timeout"), c.Timeout)
	intervalFits := minInterval <= c.Interval && c.Interval <= maxInterval
	if at.Key("interval").Written() && !intervalFits {
		at.Key("interval").Refuse("must be from %s to %s", minInterval, maxInterval)
	}
	switch {
	case c.Prometheus != "":
		checkEndpoint(at.Key("prometheus"), c.Prometheus)
		c.validateQuery(at)
	case c.Webhook != "":
		checkEndpoint(at.Key("webhook"), c.Webhook)
		for _, key := range []string{"query", "min", "max"} {
			if at.Key(key).Written() {
				at.Key(key).Refuse("belongs to a prometheus check; a webhook passes on a 2xx answer")
			}
		}
	}
}

func (c Check) validateQuery(at strict.Field) {
	if strings.TrimSpace(c.Query) == "" {
		at.Key("query").Refuse("is required in a prometheus check")
	}
	if len(c.Query) > maxQuery {
		at.Key("query").Refuse("is longer than 16 KiB; split it into several checks")
	}
	checkVariables(at.Key("query"), c.Query)
	switch {
	case c.Min == nil && c.Max == nil:
		at.Refuse("needs min or max, or no value could fail it")
	case c.Min != nil && c.Max != nil && *c.Min > *c.Max:
		at.Key("min").Refuse("is more than max, so no value could pass")
	}
}

// checkEndpoint refuses an address where the name of an endpoint belongs. Only the settings may say what a worker calls.
func checkEndpoint(at strict.Field, name string) {
	if strings.ContainsAny(name, ":/") {
		at.Refuse("must name an endpoint in the settings; a plan holds no address")
		return
	}
	CheckName(at, name)
}
