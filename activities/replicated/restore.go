package replicated

import (
	"context"
	"fmt"
	"time"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/logbook"
	"stagger.dev/stagger/activities/replicated/quorum"
	"stagger.dev/stagger/rollout"
)

// restoreTimeout bounds the undoing of what was done for one pod.
const restoreTimeout = 30 * time.Second

// restorePredecessor closes the rollout's entry for the pod that a successor has replaced, if that is still open.
func (g *Guard) restorePredecessor(ctx context.Context, s *replicated, successor guard.Stop) (waitsFor string, err error) {
	book, err := s.shelf().Cached(ctx, s.Subject)
	entry := book.Of(successor.Pod.Name)
	if open := entry.Rollout == successor.Request.Owner.ID && entry.Pod != "" && entry.UID != successor.Pod.UID; !open || err != nil {
		return "", err
	}
	if err := g.restore(ctx, s, entry); err != nil {
		if failure := kube.Permanent(err); failure != nil {
			return "", failure
		}
		return fmt.Sprintf("%s to be restored in %s: %v", entry.Pod, s, err), nil
	}
	return "", s.shelf().Drop(ctx, s.Subject, entry)
}

func (g *Guard) restore(ctx context.Context, s *replicated, entry logbook.Entry) error {
	restorer, can := g.drivers[s.kind].(driver.Restorer)
	if !can {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, restoreTimeout)
	defer cancel()
	return g.withDriver(ctx, s, func(_ driver.Driver, pods driver.Pods) error {
		return restorer.Restore(ctx, pods, entry.Pod, entry.Marks)
	})
}

// Cleanup closes the rollout's entries in every logbook. It finishes a hand-over that was cut off, and undoes what was done
// for pods that were not replaced after all.
func (g *Guard) Cleanup(ctx context.Context, request rollout.Request) (left []string, err error) {
	cluster, err := g.fleet.Connect(ctx, request.Cluster)
	if err != nil {
		return nil, err
	}
	shelf := logbook.Shelf{Cluster: cluster}
	books, err := shelf.All(ctx)
	if err != nil {
		return nil, err
	}
	for _, book := range books {
		for _, entry := range book.Entries {
			if entry.Rollout != request.Owner.ID {
				continue
			}
			if err := g.settle(ctx, newFinder(cluster, request, book.Namespace), book.Name, entry); err != nil {
				left = append(left, fmt.Sprintf("what was done to stop %s in namespace %s could not be undone: %v", entry.Pod, book.Namespace, err))
			}
			if err := shelf.Drop(ctx, book.Subject, entry); err != nil {
				return nil, err
			}
		}
	}
	return left, nil
}

func (g *Guard) settle(ctx context.Context, f finder, name string, entry logbook.Entry) error {
	s, err := f.find(ctx, name)
	if s == nil {
		return err
	}
	if pod := s.placeOf(entry.Pod).pod; entry.HandOver != nil && pod != nil && pod.UID == entry.UID {
		// A system that can't be read shows nothing to finish. Restoring then says why.
		view, _ := g.read(ctx, s)
		for _, group := range view.Groups {
			if !group.HalfMoved || group.Leader != entry.Pod {
				continue
			}
			if err := g.finish(ctx, s, quorum.Move{Group: group.Name, From: entry.Pod}); err != nil {
				return err
			}
		}
	}
	return g.restore(ctx, s, entry)
}
