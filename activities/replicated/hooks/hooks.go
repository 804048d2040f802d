// Package hooks reads and steers any replicated system, through the calls and commands that its annotation names. Begin
// with Driver.Observe.
package hooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/quorum"
	"stagger.dev/stagger/config/system"
)

// Driver is the driver of the kind hooks.
type Driver struct{}

// report is what one pod's hooks say.
type report struct {
	quorum.Member
	leads bool
}

// Observe implements driver.Driver. Nothing tells how many members the system can spare, so it is taken to be one.
func (Driver) Observe(ctx context.Context, pods driver.Pods) (quorum.View, error) {
	reports := driver.AskAll(ctx, pods, read)
	if err := reports.RequireAny(); err != nil {
		return quorum.View{}, err
	}
	laggards := findLaggards(ctx, pods)
	view := quorum.View{Members: map[string]quorum.Member{}}
	g := quorum.Group{Name: "the system", Need: max(1, len(pods)-1), Succession: quorum.ByElection}
	leaders := 0
	for _, pod := range pods {
		r := reports.Of[pod.Name]
		r.NotBack = cmp.Or(r.NotBack, laggards.Of[pod.Name])
		if err := cmp.Or(reports.Errors[pod.Name], laggards.Errors[pod.Name]); err != nil {
			r.NotBack = driver.Silence(err)
		}
		r.NeedsNotice = pod.Declared.HandOver != nil && pod.Declared.Leader == nil
		view.Members[pod.Name] = r.Member
		g.Members = append(g.Members, pod.Name)
		if r.NotBack == "" {
			g.InSync = append(g.InSync, pod.Name)
		}
		if r.leads {
			g.Leader = pod.Name
			leaders++
		}
	}
	if pods.Named(g.Leader).Declared.HandOver != nil {
		g.Succession, g.Successors = quorum.ByHandOver, g.InSync
	}
	hasLeaders := slices.ContainsFunc(pods, func(pod driver.Pod) bool { return pod.Declared.Leader != nil })
	if hasLeaders && leaders != 1 {
		view.Busy = fmt.Sprintf("the hook leader to pass on one pod; it does on %d", leaders)
	}
	view.Groups = []quorum.Group{g}
	return view, nil
}

func read(ctx context.Context, pod driver.Pod) (r report, err error) {
	declared := pod.Declared
	if declared.Leader != nil {
		objection, err := run(ctx, pod, declared.Leader, names{pod: pod.Name})
		if err != nil {
			return r, err
		}
		r.leads = objection == ""
	}
	if r.NotBack, err = notBack(ctx, pod); r.NotBack != "" || err != nil {
		// A member that is out of order can't tell whether it may stop.
		return r, err
	}
	if declared.Safe != nil {
		objection, err := run(ctx, pod, declared.Safe, names{pod: pod.Name})
		if err != nil {
			return r, err
		}
		if objection != "" {
			r.Veto = fmt.Sprintf("the hook safe to pass on %s: %s", pod.Name, objection)
		}
	}
	return r, nil
}

func notBack(ctx context.Context, pod driver.Pod) (string, error) {
	if pod.Declared.Back == nil {
		if !pod.Ready {
			return "is not ready", nil
		}
		return "", nil
	}
	objection, err := run(ctx, pod, pod.Declared.Back, names{pod: pod.Name})
	if objection != "" {
		return "fails the hook back: " + objection, nil
	}
	return "", err
}

// HandOver implements driver.Driver.
func (Driver) HandOver(ctx context.Context, pods driver.Pods, move driver.Move) error {
	from := pods.Named(move.From)
	return require(ctx, from, from.Declared.HandOver, names{pod: move.From, successor: move.To})
}

// Restore implements driver.Restorer. A setting of the whole system must be put back even if the pod never works again, so
// another pod of its set stands in for one that is not Ready.
func (Driver) Restore(ctx context.Context, pods driver.Pods, name string, _ []driver.Mark) error {
	pod := pods.Named(name)
	hook := pod.Declared.Restore
	if hook == nil {
		return nil
	}
	standIn := slices.IndexFunc(pods, func(other driver.Pod) bool { return other.Ready && other.Set == pod.Set })
	if !pod.Ready && standIn >= 0 {
		pod = pods[standIn]
	}
	if err := require(ctx, pod, hook, names{pod: name}); err != nil {
		return fmt.Errorf("the hook restore: %w", err)
	}
	return nil
}

// require runs a hook that acts.
func require(ctx context.Context, pod driver.Pod, hook *system.Hook, with names) error {
	objection, err := run(ctx, pod, hook, with)
	if objection != "" {
		return errors.New(objection)
	}
	return err
}
