// Package canary rolls Deployments through a contender: a copy with the change, which takes a share of the capacity and
// of the traffic beside the user's own Deployment, the incumbent.
//
// Begin with course.go, which is the whole algorithm as ordered lists of conditions. A survey reads a site (site.go),
// reduces it to facts (gather.go), and asks the course for the one act that comes next. Start performs that act
// (moves.go). Nothing remembers which way the canary was going, so any goal can follow any state.
//
// While the rollout waits, a survey only monitors the canary (monitor.go). Cleanup takes it down (cleanup.go), back to
// the baseline that was stored when it was set up (baseline.go).
package canary
