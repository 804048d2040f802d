package clouds

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"stagger.dev/stagger/testsuite/sandbox"
)

// StartupTaint is on a node from its boot until its network agent lifts it.
const StartupTaint = "clouds.test/agent-not-ready"

// A Flaw is what is wrong with a machine image. The zero value is nothing.
type Flaw int

const (
	// NeverReady is a node that registers, or goes down for its reboot, and never turns Ready.
	NeverReady Flaw = iota + 1
	// KeepsTaint is a node that turns Ready and never loses StartupTaint.
	KeepsTaint
	// DeadAgent is a node that takes pods, but on which the pods of DaemonSets crash.
	DeadAgent
)

// A boot is a node on its way into service. It is NotReady for Site.Boot, and then Ready with StartupTaint until the
// simulation's next round.
type boot struct {
	flaw  Flaw
	since time.Time
	ready bool
	// again says that the node reboots, and so comes back with a new boot ID.
	again bool
}

// Spoil implements Cloud.
func (s *simulation) Spoil(flaw Flaw) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flaw = flaw
}

// register adds the node of a machine that has been launched during the test. The caller holds the lock.
func (s *simulation) register(ctx context.Context, node sandbox.Node) error {
	node.NotReady = true
	node.Taints = append(node.Taints, startupTaint())
	s.beginBoot(node.Name, false)
	return s.Cluster.AddNode(ctx, node)
}

func (s *simulation) beginBoot(node string, again bool) {
	if s.booting == nil {
		s.booting = map[string]*boot{}
	}
	s.booting[node] = &boot{flaw: s.flaw, since: time.Now(), again: again}
	s.Cluster.CrashDaemons(node, s.flaw == DeadAgent)
}

// isUp reports whether a node has finished its boot. The caller holds the lock.
func (s *simulation) isUp(node string) bool { return s.booting[node] == nil }

func (s *simulation) advanceBoots(ctx context.Context) (err error) {
	for node, b := range s.booting {
		stepErr := s.advanceBoot(ctx, node, b)
		if apierrors.IsNotFound(stepErr) {
			delete(s.booting, node)
			continue
		}
		err = errors.Join(err, stepErr)
	}
	return err
}

func (s *simulation) advanceBoot(ctx context.Context, node string, b *boot) error {
	switch {
	case time.Since(b.since) < s.Boot, b.flaw == NeverReady:
	case !b.ready:
		if err := s.turnReady(ctx, node, b); err != nil {
			return err
		}
		b.ready = true
	case b.flaw != KeepsTaint:
		if err := s.Cluster.SetNodeTaint(ctx, node, startupTaint(), false); err != nil {
			return err
		}
		delete(s.booting, node)
	}
	return nil
}

func (s *simulation) turnReady(ctx context.Context, node string, b *boot) error {
	if !b.again {
		return s.Cluster.SetNodeReady(ctx, node, true)
	}
	if err := s.Cluster.SetNodeTaint(ctx, node, startupTaint(), true); err != nil {
		return err
	}
	return s.Cluster.RebootNode(ctx, node)
}

func startupTaint() corev1.Taint {
	return corev1.Taint{Key: StartupTaint, Effect: corev1.TaintEffectNoSchedule}
}
