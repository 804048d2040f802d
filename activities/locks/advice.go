package locks

import (
	"context"
	"fmt"
	"slices"

	"stagger.dev/stagger/rollout"
)

// describe names a rollout to another one, with who runs it.
func describe(owner rollout.Owner, me Holder) string {
	text := holderOf(owner).seenBy(me)
	if who := owner.Runner.WithReason(); who != "" {
		text += " (" + who + ")"
	}
	return text
}

// waitForLock words the wait for a target's lock. If the holder is of another installation, whose end nobody here can see, it says
// what to type.
func waitForLock(target string, owner rollout.Owner, me Holder) string {
	text := fmt.Sprintf("the lock on %s, held by %s", target, describe(owner, me))
	if owner.Installation == me.Installation {
		return text
	}
	return text + "; " + Advice(owner.Name, owner.Runner)
}

// Advice says what to type if the rollout that holds a lock is no longer running.
func Advice(name string, runner rollout.Runner) string {
	word := rollout.ShellWord(name)
	switch {
	case runner.Hosting != rollout.Embedded:
		return fmt.Sprintf("`stagger abort %s` where it runs ends it, or if that Temporal is gone, `stagger unlock %[1]s`", word)
	case runner.CI:
		return fmt.Sprintf("if it has stopped, `stagger run` with a plan of that name or `stagger rollback %s` takes it over", word)
	}
	return fmt.Sprintf("if it has stopped, `stagger run --replace` with a plan of that name or `stagger rollback %s --replace` takes it over", word)
}

// InTheWay words the locks that are held on some targets, with one line for each holder. It only reads.
func (l *Locks) InTheWay(ctx context.Context, cluster rollout.Cluster, targets []string) ([]string, error) {
	s, err := l.open(ctx, cluster)
	if err != nil {
		return nil, err
	}
	leases, err := s.list(ctx)
	if err != nil {
		return nil, err
	}
	named := byName(leases)
	var lines []string
	var told []Holder
	for _, target := range targets {
		current := named[targetLease(target)]
		if current == nil || slices.Contains(told, holdersOf(current)[0]) {
			continue
		}
		told = append(told, holdersOf(current)[0])
		lines = append(lines, waitForLock(target, ownerOf(current), Holder{}))
	}
	return lines, nil
}
