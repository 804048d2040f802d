package valkey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/quorum"
)

// This file moves a primary under Sentinel.
//
// A plain SENTINEL FAILOVER leaves the old primary taking writes for about ten seconds, and those are lost. So the old
// primary first gives up its role by the command FAILOVER, which waits until its successor has every write. Valkey's
// Sentinel does that itself if it is asked to coordinate. For any other it is two requests, and Finish makes the second.

const (
	priorityKey = "replica-priority"
	// sentinelNoticesIn is a little more than the ten seconds between a Sentinel's readings of a server.
	sentinelNoticesIn = 13 * time.Second
	// announcedIn is how long the Sentinels may take to name the new primary.
	announcedIn = 10 * time.Second
)

// findWatched returns the primary that a pod is, and a client of a Sentinel that can fail it over.
func findWatched(ctx context.Context, s servers, pod string) (watched, client, error) {
	for _, w := range allWatched(s, driver.AskAll(ctx, s.pods, readSentinel)) {
		sound := slices.DeleteFunc(w.sentinels.Names(), func(name string) bool { return w.unsound(name) != "" })
		if w.primary == pod && len(sound) > 0 {
			chosen := s.pods.Named(sound[0])
			return w, connect(chosen, chosen.Declared.SentinelPort), nil
		}
	}
	return watched{}, client{}, fmt.Errorf("no Sentinel names %s as a primary", pod)
}

func failOver(ctx context.Context, s servers, move driver.Move) error {
	w, sentinel, err := findWatched(ctx, s, move.From)
	if err != nil {
		return err
	}
	defer sentinel.Close()
	successor := withID(w.latest.replicas, s.Of[move.To].runID)
	if !successor.up() {
		return fmt.Errorf("%s is no healthy replica to Sentinel", move.To)
	}
	if err := w.steer(ctx, move); err != nil {
		return err
	}
	from := s.pods.Named(move.From)
	primary := connect(from, from.Declared.Port)
	defer primary.Close()
	// The wait for Sentinel was long enough for a failover of its own, which a second would undo.
	if now, err := primary.server(ctx); err != nil || now.replica {
		return err
	}
	if w.coordinated() {
		err = sentinel.Do(ctx, "sentinel", "failover", w.name, "coordinated").Err()
	} else {
		err = w.swapRoles(ctx, primary, sentinel, successor)
	}
	if err != nil {
		return sentinel.explain(err)
	}
	w.dismissClients(ctx)
	return nil
}

// steer makes the successor the replica that Sentinel picks, which only its priority can. Every Sentinel has to know, since
// another may have to finish the move.
func (w watched) steer(ctx context.Context, move driver.Move) error {
	successorID := w.servers.Of[move.To].runID
	isFavourite := func(replicas []instance) bool {
		own := withID(replicas, successorID)
		rival := func(i instance) bool {
			return i.up() && i.RunID != successorID && i.Priority > 0 && i.Priority <= own.Priority
		}
		return own.up() && !slices.ContainsFunc(replicas, rival)
	}
	switch {
	case isFavourite(w.latest.replicas):
	case w.steerable():
		if err := w.favour(ctx, move); err != nil {
			return err
		}
	case w.coordinated():
		return nil
	}
	noticed, err := driver.Await(ctx, sentinelNoticesIn, func() (bool, error) {
		return w.allSoundSentinels(func(pod string, _ watch) bool { return isFavourite(w.replicasKnownTo(ctx, pod)) }), nil
	})
	if !noticed && err == nil {
		return fmt.Errorf("not every Sentinel has %s as the replica with the best %s", move.To, priorityKey)
	}
	return err
}

// replicasKnownTo asks one Sentinel again. One that doesn't answer knows none.
func (w watched) replicasKnownTo(ctx context.Context, name string) []instance {
	pod := w.servers.pods.Named(name)
	c := connect(pod, pod.Declared.SentinelPort)
	defer c.Close()
	replicas, _ := c.instances(ctx, "replicas", w.name)
	return replicas
}

// favour gives the successor the best priority, and takes that from any other. If nobody ever restores them, each replica
// can still be promoted.
func (w watched) favour(ctx context.Context, move driver.Move) error {
	const best, next = 1, 2
	for _, pod := range w.promotable() {
		was := w.priorityOf(pod)
		wanted := max(was, next)
		if pod == move.To {
			wanted = best
		}
		if wanted == was {
			continue
		}
		if err := move.Remember(driver.Mark{Pod: pod, Was: strconv.Itoa(was)}); err != nil {
			return err
		}
		if err := setPriority(ctx, w.servers.pods.Named(pod), strconv.Itoa(wanted)); err != nil {
			return err
		}
	}
	return nil
}

func setPriority(ctx context.Context, pod driver.Pod, priority string) error {
	c := connect(pod, pod.Declared.Port)
	defer c.Close()
	return c.explain(c.ConfigSet(ctx, priorityKey, priority).Err())
}

// swapRoles has the primary give way to a replica, and then has Sentinel catch up with that.
func (w watched) swapRoles(ctx context.Context, primary, sentinel client, successor instance) error {
	// Nobody can write between the two, so the second is made even if the caller gives up.
	patience := primary.pod.MaxLag() + driver.AnswerTimeout
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience+driver.AnswerTimeout)
	defer cancel()
	err := primary.Do(ctx, "failover", "to", successor.Host, successor.Port, "timeout", primary.pod.MaxLag().Milliseconds()).Err()
	if err != nil {
		return primary.explain(err)
	}
	var now server
	_, err = driver.Await(ctx, patience, func() (ended bool, err error) {
		now, err = primary.server(ctx)
		return !now.failingOver, err
	})
	switch {
	case err != nil:
		return err
	case now.failingOver:
		// The server would wait for its successor's answer for ever, with its clients paused.
		return errors.Join(errors.New("the successor did not answer"), primary.Do(ctx, "failover", "abort").Err())
	case !now.replica:
		return errors.New("the successor did not catch up in time")
	}
	return sentinel.Do(ctx, "sentinel", "failover", w.name).Err()
}

// dismissClients disconnects the clients of the old primary once the Sentinels name the new one. Some would stay, and get
// read-only errors. If this fails, the stop of the pod disconnects them.
func (w watched) dismissClients(ctx context.Context) {
	announced := driver.AskAll(ctx, w.servers.pods, func(ctx context.Context, pod driver.Pod) (bool, error) {
		c := connect(pod, pod.Declared.SentinelPort)
		defer c.Close()
		return driver.Await(ctx, announcedIn, func() (bool, error) {
			address, err := c.Do(ctx, "sentinel", "get-master-addr-by-name", w.name).StringSlice()
			return !slices.Equal(address, []string{w.latest.primary.Host, w.latest.primary.Port}), err
		})
	})
	if slices.ContainsFunc(announced.Names(), func(pod string) bool { return announced.Of[pod] }) {
		pod := w.servers.pods.Named(w.primary)
		old := connect(pod, pod.Declared.Port)
		defer old.Close()
		old.ClientKillByFilter(ctx, "type", "normal")
	}
}

// Finish implements driver.Finisher.
func (Driver) Finish(ctx context.Context, pods driver.Pods, move quorum.Move) error {
	w, sentinel, err := findWatched(ctx, readServers(ctx, pods), move.From)
	if err != nil {
		return err
	}
	defer sentinel.Close()
	if !w.halfMoved() {
		return nil
	}
	if err := sentinel.Do(ctx, "sentinel", "failover", w.name).Err(); err != nil {
		return sentinel.explain(err)
	}
	w.dismissClients(ctx)
	return nil
}

// Restore implements driver.Restorer. It puts the priorities back.
func (Driver) Restore(ctx context.Context, pods driver.Pods, _ string, marks []driver.Mark) error {
	for _, mark := range marks {
		pod := pods.Named(mark.Pod)
		if err := setPriority(ctx, pod, mark.Was); err != nil {
			return fmt.Errorf("set the %s of %s back to %s: %w", priorityKey, mark.Pod, mark.Was, err)
		}
		// Sentinel has had the server save its settings. That fails, then and now, if its file is read-only.
		c := connect(pod, pod.Declared.Port)
		c.ConfigRewrite(ctx)
		c.Close()
	}
	return nil
}
