package pool

import (
	"slices"

	"stagger.dev/stagger/rollout"
)

// Validate returns a failure if a group, as a provider has read it, breaks a rule of Group or Member. The tier calls it
// after every Read, so that a provider's mistake shows in the preflight and not in the middle of a drain.
func Validate(provider Provider, group Group) error {
	_, prepares := provider.(Preparer)
	_, surges := provider.(Surger)
	_, balances := provider.(Balancer)
	anyMember := func(matches func(Member) bool) bool { return slices.ContainsFunc(group.Members, matches) }
	needsPreparer := group.Change != nil || group.Unprepared
	needsSurger := group.CanSurge || group.Surplus > 0

	var mistake string
	switch {
	case group.ID == "":
		mistake = "a group with no ID"
	case !slices.Contains([]Mode{OneForOne, InPlace, Elastic, Migration}, group.Mode):
		mistake = "a group with no Mode"
	case needsPreparer && !prepares:
		mistake = "a group to prepare, but is no pool.Preparer"
	case needsSurger && !surges:
		mistake = "a group that surges, but is no pool.Surger"
	case group.CanSurge && group.Mode != OneForOne:
		mistake = "a group that surges, which needs the mode OneForOne"
	case anyMember(func(m Member) bool { return m.ID == "" }):
		mistake = "a member with no ID"
	case !balances && anyMember(func(m Member) bool { return m.Traffic != 0 }):
		mistake = "a member in a load balancer, but is no pool.Balancer"
	case group.Mode.KeepsNode() && anyMember(func(m Member) bool { return m.Node == nil }):
		mistake = "a member with no Node, which the mode InPlace needs"
	case group.Mode.FollowsDemand() && group.Destination.Selector == nil:
		mistake = "a group that follows demand, with no Destination"
	default:
		return nil
	}
	return rollout.Fail("", "a fault in Stagger itself; please report it: the provider %T reports %s", provider, mistake)
}
