package plan

import (
	"encoding/json"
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
	parsed, err := time.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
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

// MarshalJSON writes a number, or a string that ends in a percent sign.
func (a Amount) MarshalJSON() ([]byte, error) {
	if a.Percent {
		return json.Marshal(strconv.Itoa(a.Value) + "%")
	}
	return json.Marshal(a.Value)
}

// UnmarshalJSON reads what MarshalJSON writes.
func (a *Amount) UnmarshalJSON(data []byte) error {
	digits, percent := strings.CutSuffix(strings.Trim(string(data), `"`), "%")
	value, err := strconv.Atoi(digits)
	if err != nil {
		return fmt.Errorf("%s is neither a count nor a percentage", data)
	}
	*a = Amount{Value: value, Percent: percent}
	return nil
}

// Document is a piece of Kubernetes YAML, such as a patch, held as JSON.
type Document = json.RawMessage
