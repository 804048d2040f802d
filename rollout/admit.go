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
	claimed, taken, weight := Claimed{}, map[string]bool{}, 0
	take := func(move Move) {
		taken[move.ID] = true
		weight += move.weight()
		claimed.Take(move.Claims)
	}
	for _, flight := range flights {
		take(flight.Move)
	}
	for _, move := range survey.Moves {
		if len(taken) >= MaxFlights {
			break
		}
		move.OutOfTurn = move.Wave != "" && move.Wave != admission.Wave
		inAnotherWave := move.Wave != "" && move.Wave != atWork
		if taken[move.ID] || inAnotherWave || move.OutOfTurn && !move.Mends {
			continue
		}
		if obstacle := obstacleTo(move, claimed, down); obstacle != "" {
			if admission.WaitsFor == "" {
				admission.WaitsFor = obstacle
			}
			continue
		}
		if len(taken) > 0 && weight+move.weight() > MaxWeight {
			break
		}
		take(move)
		admission.Moves = append(admission.Moves, move)
	}
	return admission
}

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
// order holds.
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
func preferring(waves []Wave, favourite string, qualifies func(Wave) bool) (name string) {
	for _, wave := range waves {
		if qualifies(wave) && (name == "" || wave.Name == favourite) {
			name = wave.Name
		}
	}
	return name
}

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
		if p := progress[flight.ID]; !p.Done && (!p.Untouched || !flight.Unconfirmed) {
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
