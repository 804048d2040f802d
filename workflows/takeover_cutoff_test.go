package workflows_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
)

// cutOff is a scene whose first takeover fails after all its writes in a cluster.
type cutOff struct {
	*scene
	happened bool
	// bars lists what the later takeovers have asked for, as "c0 bars lost".
	bars []string
}

func cutOffTakeover(t *testing.T, found records) *cutOff {
	s, _ := remembering(t, found)
	c := &cutOff{scene: s}
	answer(s, rollout.ActivityTakeOver, func(request rollout.TakeOverRequest) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		cluster := request.Cluster.Name
		if !c.happened {
			c.happened, found[cluster] = true, takenOver(found[cluster], request)
			return false
		}
		for _, rival := range request.Ousted {
			c.bars = append(c.bars, cluster+" bars "+rival.Installation)
		}
		return true
	})
	s.send(time.Hour, rollout.Abort, rollout.Control{})
	return c
}

// takenOver is what a cluster recalls once a takeover has made its writes there.
func takenOver(recalled rollout.Recalled, request rollout.TakeOverRequest) rollout.Recalled {
	recalled.Rivals = nil
	for _, rival := range request.Ousted {
		recalled.Barred = append(recalled.Barred, rollout.Barred{Installation: rival.Installation, ID: rival.ID})
	}
	if recalled.Account != nil && recalled.Account.Owner.ID == request.Owner.ID {
		account := *recalled.Account
		account.Owner = request.Owner
		recalled.Account = &account
	}
	return recalled
}

// onlyLocked is what a cluster recalls of an installation that was lost before its first change.
func onlyLocked(installation string) rollout.Recalled {
	return rollout.Recalled{Rivals: []rollout.Rival{{Owner: rollout.Owner{Installation: installation, Name: "shop", ID: "brief"}, Holds: true}}}
}

// tookOverFrom lists the installations that a timeline says were taken over.
func tookOverFrom(status rollout.Status) (installations []string) {
	for _, event := range status.Events {
		if installation, found := strings.CutPrefix(event.Text, "Took over from installation "); found {
			installations = append(installations, installation)
		}
	}
	return installations
}

func TestATakeoverThatIsCutOffAfterItHasTakenTheLocksStillBarsTheRivalAndSaysSo(t *testing.T) {
	text := twoTiers + c1ThenC0
	for name, recalled := range map[string]rollout.Recalled{"with a record": recorded(t, text, "c1", 0, ""), "with none": onlyLocked("lost")} {
		t.Run(name, func(t *testing.T) {
			s := cutOffTakeover(t, records{"c1": recalled})

			status := s.runPlan(text)

			require.ElementsMatch(t, []string{"c0 bars lost", "c1 bars lost"}, s.bars)
			require.Equal(t, []string{"lost"}, tookOverFrom(status))
		})
	}
}

func TestATakeoverThatIsCutOffRemembersOneRivalWhileItStillSeesAnother(t *testing.T) {
	s := cutOffTakeover(t, records{"c0": onlyLocked("first"), "c1": onlyLocked("second")})

	status := s.runPlan(twoTiers + c1ThenC0)

	require.ElementsMatch(t, []string{"c0 bars first", "c0 bars second", "c1 bars first", "c1 bars second"}, s.bars)
	require.ElementsMatch(t, []string{"first", "second"}, tookOverFrom(status))
}

func TestATakeoverThatIsCutOffContinuesTheRecordThoughItIsUnreadableMeanwhile(t *testing.T) {
	text := twoTiers + c1ThenC0
	found := records{"c1": recorded(t, text, "c1", 0, "")}
	s := cutOffTakeover(t, found)
	wasDown := false
	answer(s.scene, rollout.ActivityRecall, func(request rollout.RecallRequest) rollout.Recalled {
		s.mu.Lock()
		defer s.mu.Unlock()
		if request.Cluster.Name == "c1" && s.happened && !wasDown {
			wasDown = true
			return rollout.Recalled{Unread: "it is down"}
		}
		return found[request.Cluster.Name]
	})

	status := s.runPlan(text)

	require.True(t, wasDown)
	require.Equal(t, "earlier", status.ID)
}

func TestARollbackFromRecordsThatIsCutOffStillBarsARivalThatHeldOnlyLocks(t *testing.T) {
	s := cutOffTakeover(t, records{"c0": recorded(t, twoTiers+c1ThenC0, "c0", 1, rollout.Completed), "c1": onlyLocked("brief")})

	undoFromRecords(s.scene)

	require.Equal(t, []string{"brief"}, tookOverFrom(s.result()))
	require.ElementsMatch(t, []string{"c0 bars brief", "c1 bars brief"}, s.bars)
}

func TestARivalThatIsGoneAfterATryThatWroteNothingIsNotTakenOver(t *testing.T) {
	found := records{"c1": onlyLocked("lost")}
	s, _ := remembering(t, found)
	tries := 0
	answer(s, rollout.ActivityTakeOver, func(rollout.TakeOverRequest) bool {
		tries++
		found["c1"] = rollout.Recalled{Barred: []rollout.Barred{{Installation: "lost", ID: "long ago"}}}
		return tries > 1
	})
	s.send(time.Hour, rollout.Abort, rollout.Control{})

	status := s.runPlan(twoTiers + c1ThenC0)

	require.Equal(t, 1, tries)
	require.Empty(t, tookOverFrom(status))
}
