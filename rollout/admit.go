package rollout

import (
	"cmp"
	"fmt"
	"slices"
)

const (
	// MaxFlights bounds the moves in flight in one tier.
	MaxFlights = 200
	// MaxWeight bounds their bytes, so that a payload stays under 256 KB.
	MaxWeight = 224_000
)

// Admission is the decision on what may start now.
type Admission struct {
	// Wave is the wave whose turn it is. It is empty when none has work left.
	Wave  string `json:"wave,omitempty"`
	Moves []Move `json:"moves,omitempty"`
	// WaitsFor explains the first move that was turned down.
	WaitsFor string `json:"waitsFor,omitempty"`
}

// Admit picks the moves of a survey that may start beside those in flight. current is the wave whose turn it last was.
func Admit(survey Survey, flights []Flight, current string) Admission {
	admission := Admission{Wave: waveInTurn(survey, flights, current)}
	atWork := waveAtWork(survey, flights, admission.Wave)
	down := downOutside(survey.Waves, atWork)
	taken := load{ids: map[string]bool{}, claimed: Claimed{}}
	for _, flight := range flights {
		taken.add(flight.Move)
	}
	for _, move := range survey.Moves {
		if len(taken.ids) >= MaxFlights {
			break
		}
		move.OutOfTurn = move.Wave != "" && move.Wave != admission.Wave
		inAnotherWave := move.Wave != "" && move.Wave != atWork
		awaitsItsTurn := move.OutOfTurn && !move.Mends
		if taken.ids[move.ID] || inAnotherWave || awaitsItsTurn {
			continue
		}
		if obstacle := obstacleTo(move, taken.claimed, down); obstacle != "" {
			admission.WaitsFor = cmp.Or(admission.WaitsFor, obstacle)
			continue
		}
		if taken.tooHeavyWith(move) {
			break
		}
		taken.add(move)
		admission.Moves = append(admission.Moves, move)
	}
	return admission
}

// load is what the moves in flight, and those admitted so far, take up together.
type load struct {
	ids     map[string]bool
	claimed Claimed
	weight  int
}

func (l *load) add(move Move) {
	l.ids[move.ID] = true
	l.claimed.Take(move.Claims)
	l.weight += move.weight()
}

// tooHeavyWith reports whether a move would make a payload too large. A move that is alone always fits.
func (l *load) tooHeavyWith(move Move) bool {
	return len(l.ids) > 0 && l.weight+move.weight() > MaxWeight
}

// obstacleTo says what a move waits for, or returns "". down is another wave that has a unit down, if there is one.
func obstacleTo(move Move, claimed Claimed, down *Wave) string {
	if move.Disrupts && down != nil {
		return fmt.Sprintf("%s to recover: %s", down.Name, down.Down)
	}
	if budget := claimed.Full(move.Claims); budget != "" {
		return "room in the budget of " + budget
	}
	return ""
}

// waveInTurn never leaves a wave while moves are in flight. Otherwise the current wave is finished, and then the plan's
// order applies.
func waveInTurn(survey Survey, flights []Flight, current string) string {
	flight, flying := flightInAWave(flights)
	switch {
	case flying && flight.OutOfTurn:
		return current
	case flying:
		return flight.Wave
	case survey.Due != "":
		return survey.Due
	}
	return preferring(survey.Waves, current, func(w Wave) bool { return w.Outdated > 0 })
}

// waveAtWork is the one wave in which moves may start. That is the wave in turn, unless another has a broken unit, which
// keeps every wave but its own from moving and so is mended out of turn.
func waveAtWork(survey Survey, flights []Flight, inTurn string) string {
	if flight, flying := flightInAWave(flights); flying {
		return flight.Wave
	}
	return cmp.Or(survey.Due, preferring(survey.Waves, inTurn, func(w Wave) bool { return w.Broken > 0 }), inTurn)
}

func flightInAWave(flights []Flight) (Flight, bool) {
	if i := slices.IndexFunc(flights, func(f Flight) bool { return f.Wave != "" }); i >= 0 {
		return flights[i], true
	}
	return Flight{}, false
}

// preferring names a wave that qualifies: the favourite if it does, or else the first. It is empty if none does.
func preferring(waves []Wave, favourite string, qualifies func(Wave) bool) string {
	name := ""
	for _, wave := range waves {
		preferred := name == "" || wave.Name == favourite
		if preferred && qualifies(wave) {
			name = wave.Name
		}
	}
	return name
}

// downOutside returns the first wave, other than the named one, that has a unit down.
func downOutside(waves []Wave, name string) *Wave {
	for i, wave := range waves {
		if wave.Name != name && wave.Down != "" {
			return &waves[i]
		}
	}
	return nil
}

// Forecast lists the waves that have work, in the order in which they would have their turns.
func Forecast(waves []Wave) []Wave {
	return slices.DeleteFunc(slices.Clone(waves), func(w Wave) bool { return w.Outdated == 0 })
}

// StillFlying returns the flights that a survey reports as neither complete nor untouched.
func StillFlying(flights []Flight, survey Survey) []Flight {
	progress := survey.ProgressByID()
	var flying []Flight
	for _, flight := range flights {
		// Only a move whose start went unanswered can turn out never to have begun. For any other, a cache is lagging.
		neverBegan := progress[flight.ID].Untouched && flight.Unconfirmed
		if !progress[flight.ID].Done && !neverBegan {
			flying = append(flying, flight)
		}
	}
	return flying
}

// ProgressByID indexes the survey's progress by move.
func (s Survey) ProgressByID() map[string]Progress {
	progress := make(map[string]Progress, len(s.Progress))
	for _, p := range s.Progress {
		progress[p.ID] = p
	}
	return progress
}
