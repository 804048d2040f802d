package plan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Duration is a span of time, written with a unit: 90s, 10m.
type Duration time.Duration

// String gives the shortest exact spelling: 10m, not 10m0s.
func (d Duration) String() string {
	text := time.Duration(d).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	spelling := strings.ReplaceAll(string(text), " ", "")
	if _, err := strconv.ParseFloat(spelling, 64); err == nil {
		return errors.New("has no unit; write a duration such as 30s, 10m or 2h")
	}
	parsed, err := time.ParseDuration(spelling)
	switch {
	case err != nil:
		return errors.New("is not a duration such as 30s, 10m or 1h30m; the largest unit is h")
	case parsed < 0:
		return errors.New("is negative")
	}
	*d = Duration(parsed)
	return nil
}

// Amount is a count, or a percentage of some total.
type Amount struct {
	Value   int
	Percent bool
}

// Of resolves the amount against a total. A percentage rounds down, to at least 1 unless it is 0%.
func (a Amount) Of(total int) int {
	if !a.Percent || a.Value == 0 {
		return a.Value
	}
	return max(1, total*a.Value/100)
}

// String spells the amount as a plan does: 2, or 50%.
func (a Amount) String() string {
	if a.Percent {
		return strconv.Itoa(a.Value) + "%"
	}
	return strconv.Itoa(a.Value)
}

// MarshalJSON writes a number, or a string that ends in a percent sign.
func (a Amount) MarshalJSON() ([]byte, error) {
	if a.Percent {
		return json.Marshal(a.String())
	}
	return json.Marshal(a.Value)
}

// UnmarshalJSON reads what MarshalJSON writes.
func (a *Amount) UnmarshalJSON(data []byte) error {
	if err := a.UnmarshalText(bytes.Trim(data, `"`)); err != nil {
		return fmt.Errorf("%s %w", data, err)
	}
	return nil
}

// UnmarshalText reads a count such as 2, or a percentage such as 50%.
func (a *Amount) UnmarshalText(text []byte) error {
	digits, percent := strings.CutSuffix(string(text), "%")
	value, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(digits), ".0"), 10, 32)
	switch {
	case err != nil:
		return errors.New(`is neither a count such as 2 nor a percentage such as "50%"`)
	case value < 0:
		return errors.New("is negative")
	case percent && value > 100:
		return errors.New("is more than 100%")
	}
	*a = Amount{Value: int(value), Percent: percent}
	return nil
}

// Document is a piece of Kubernetes YAML, such as a patch, held as JSON.
type Document = json.RawMessage
