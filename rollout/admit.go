package rollout

import (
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

// Admit picks the moves of a survey that may start beside those in flight. current is the wave last worked on.
func Admit(survey Survey, flights []Flight, current string) Admission {
	admission := Admission{Wave: nextWave(survey, flights, current)}
	down := downOutside(survey.Waves, admission.Wave)
	claimed, taken, weight := map[string]int{}, map[string]bool{}, 0
	take := func(move Move) {
		taken[move.ID] = true
		weight += move.weight()
		for _, claim := range move.Claims {
			claimed[claim.Of] += claim.Count
		}
	}
	for _, flight := range flights {
		take(flight.Move)
	}
	for _, move := range survey.Moves {
		if len(taken) >= MaxFlights {
			break
		}
		if taken[move.ID] || (move.Wave != "" && move.Wave != admission.Wave) {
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

func obstacleTo(move Move, claimed map[string]int, down *Wave) string {
	if move.Disrupts && down != nil {
		return fmt.Sprintf("%s to recover: %s", down.Name, down.Down)
	}
	for _, claim := range move.Claims {
		if claimed[claim.Of]+claim.Count > claim.Limit {
			return "room in the budget of " + claim.Of
		}
	}
	return ""
}

// nextWave never leaves a wave that has moves in flight. Otherwise repairs go first, since a broken unit keeps every
// other wave from moving; then the current wave is finished; then the plan's order holds.
func nextWave(survey Survey, flights []Flight, current string) string {
	for _, flight := range flights {
		if flight.Wave != "" {
			return flight.Wave
		}
	}
	if survey.Due != "" {
		return survey.Due
	}
	for _, wanted := range []func(Wave) bool{
		func(w Wave) bool { return w.Broken > 0 && w.Name == current },
		func(w Wave) bool { return w.Broken > 0 },
		func(w Wave) bool { return w.Outdated > 0 && w.Name == current },
		func(w Wave) bool { return w.Outdated > 0 },
	} {
		if i := slices.IndexFunc(survey.Waves, wanted); i >= 0 {
			return survey.Waves[i].Name
		}
	}
	return ""
}

func downOutside(waves []Wave, name string) *Wave {
	for i, wave := range waves {
		if wave.Name != name && wave.Down != "" {
			return &waves[i]
		}
	}
	return nil
}

// Forecast lists the waves that have work, in the order in which Admit would take them if nothing else changed.
func Forecast(waves []Wave) []Wave {
	var order []Wave
	for left := slices.Clone(waves); ; {
		name := nextWave(Survey{Waves: left}, nil, "")
		if name == "" {
			return order
		}
		i := slices.IndexFunc(left, func(w Wave) bool { return w.Name == name })
		order = append(order, left[i])
		left = slices.Delete(left, i, i+1)
	}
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
