package strict

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
)

// Enum is a text type with a fixed set of values. They are accepted in any letter case, and stored as listed.
type Enum interface{ Values() []string }

// SetText stores a single value. Its error, like that of a TextUnmarshaler, reads well after the value and does not
// repeat it: "is not a number".
func SetText(into reflect.Value, text string) error {
	trimmed := strings.TrimSpace(text)
	switch target := into.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(trimmed))
	case Enum:
		value, err := OneOf(trimmed, target.Values())
		into.SetString(value)
		return err
	}
	switch {
	case into.Kind() == reflect.String:
		into.SetString(text)
		return nil
	case into.Kind() == reflect.Bool:
		return setBool(into, trimmed)
	case into.CanInt():
		return setInt(into, trimmed)
	case into.CanFloat():
		number, err := parseNumber(trimmed)
		into.SetFloat(number)
		return err
	}
	return fmt.Errorf("can't be stored in a %s", into.Type())
}

// OneOf returns the value that text spells in any letter case.
func OneOf(text string, values []string) (string, error) {
	for _, value := range values {
		if strings.EqualFold(text, value) {
			return value, nil
		}
	}
	return "", fmt.Errorf("is not a known value; %s", Hint(text, values))
}

func setBool(into reflect.Value, text string) error {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		into.SetBool(true)
	case "false", "no", "off":
		into.SetBool(false)
	default:
		return errors.New("is neither true nor false")
	}
	return nil
}

var wholeNumber = regexp.MustCompile(`^([-+]?\d+)(\.0)?$`)

func setInt(into reflect.Value, text string) error {
	parts := wholeNumber.FindStringSubmatch(text)
	if parts == nil {
		return errors.New("is not a whole number")
	}
	number, err := strconv.ParseInt(parts[1], 10, into.Type().Bits())
	if err != nil {
		return errors.New("is too large")
	}
	into.SetInt(number)
	return nil
}

func parseNumber(text string) (float64, error) {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, errors.New("is not a number, such as 3 or 0.01")
	}
	return unsignedZero(number), nil
}

// unsignedZero turns -0 into 0, so that a value reads the same after a round trip through JSON.
func unsignedZero(number float64) float64 {
	if number == 0 {
		return 0
	}
	return number
}
