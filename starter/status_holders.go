package starter

import (
	"context"
	"fmt"
	"slices"
	"time"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/locks"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/display"
)

// lockHolders describes the rollouts that hold locks in the default cluster, or only those of a name. Whoever has only a kubeconfig
// can learn of a rollout in no other way. It is empty if there are none, or if the cluster doesn't answer at once.
func lockHolders(ctx context.Context, settings config.Settings, name string) string {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	fleet := kube.NewFleet(settings)
	defer fleet.Close()
	cluster, err := fleet.Default()
	if err != nil {
		return ""
	}
	listing, err := listLocks(ctx, locks.New(fleet, nil), rollout.Cluster{Name: cluster})
	if err != nil {
		return ""
	}
	listing.Locks = slices.DeleteFunc(listing.Locks, func(lock locks.Lock) bool {
		ofAnotherName := name != "" && lock.Holders[0].Rollout != name
		return lock.Kind != locks.Target || ofAnotherName
	})
	return display.Elsewhere(listing, time.Now())
}

// unknownHere adds to the error for a name that Temporal doesn't know what the cluster knows of it.
func unknownHere(ctx context.Context, settings config.Settings, name string, err error) error {
	if holders := lockHolders(ctx, settings, name); holders != "" {
		return fmt.Errorf("%w\n%s", err, holders)
	}
	return err
}

// tellOfHolders adds a notice of the rollouts that hold locks, or of those of a name.
func (c *connection) tellOfHolders(ctx context.Context, name string) {
	fmt.Fprint(c.notices, lockHolders(ctx, c.settings, name))
}
