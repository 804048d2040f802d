package plan

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"stagger.dev/stagger/config/strict"
)

// The rules here are shared by the tier kinds. Those for Kubernetes names judge a text with its variables filled in.

// CheckName refuses a name that is unsafe in a workflow ID, a label value or a command line. The settings' names follow
// the same rule, so that plans can refer to them.
func CheckName(at strict.Field, name string) {
	if name == "" || len(validation.IsValidLabelValue(name)) > 0 {
		at.Refuse("must be 1 to 63 ASCII letters, digits, '-', '_' or '.', and begin and end with a letter or a digit")
	}
}

// unique refuses a name that is used twice. It has the line on which each name was first seen.
type unique map[string]int

func (u unique) add(at strict.Field, name string) {
	if line, seen := u[name]; seen && name != "" {
		at.Refuse("%s is already used on line %d", strict.Quote(name), line)
		return
	}
	u[name] = at.Line()
}

// checkPositive refuses a written zero, which would be taken for the default.
func checkPositive[N int | Duration](at strict.Field, value N) {
	if at.Written() && value <= 0 {
		at.Refuse("must be more than zero")
	}
}

// isWrittenAsZero tells 0 and 0% from an amount that is left to its default.
func isWrittenAsZero(amount *Amount) bool { return amount != nil && amount.Value == 0 }

// checkNamespace, like the other rules for text, passes a field that is not written.
func checkNamespace(at strict.Field, namespace string) {
	if at.Written() && len(validation.IsDNS1123Label(withStandIns(namespace))) > 0 {
		at.Refuse("%s is not a namespace: use up to 63 lower-case letters, digits and '-'", strict.Quote(namespace))
	}
}

func checkObjectName(at strict.Field, name string) {
	if at.Written() && len(validation.IsDNS1123Subdomain(withStandIns(name))) > 0 {
		at.Refuse("%s is not the name of a Kubernetes object: use lower-case letters, digits, '-' and '.'", strict.Quote(name))
	}
}

// checkSelector refuses a label selector that is malformed, or that is empty and so would match everything.
func checkSelector(at strict.Field, selector string) {
	if !at.Written() {
		return
	}
	if strings.TrimSpace(selector) == "" {
		at.Refuse("is empty, and would match everything; write a label selector such as app=web")
	} else if _, err := labels.Parse(withStandIns(selector)); err != nil {
		at.Refuse("%s is not a label selector such as app=web: %v", strict.Quote(selector), err)
	}
}

// checkZones judges the zoneOrder and zoneLabel of the tier kind at a field.
func checkZones(at strict.Field, order Order, zones []string, label string) {
	if len(zones) > 0 && order != "" && order != AvailabilityZone {
		at.Key("zoneOrder").Refuse("has no effect under order %s; remove one of the two", order)
	}
	seen := unique{}
	for i, zone := range zones {
		CheckName(at.Key("zoneOrder").Index(i), withStandIns(zone))
		seen.add(at.Key("zoneOrder").Index(i), zone)
	}
	if label != "" && len(validation.IsQualifiedName(withStandIns(label))) > 0 {
		at.Key("zoneLabel").Refuse("%s is not a label key such as %s", strict.Quote(label), DefaultZoneLabel)
	}
}

var imageReference = regexp.MustCompile(`^[\w\[]([\w.:/@+\[\]-]*\w)?$`)

func (images Images) validate(at strict.Field) {
	if at.Written() && len(images) == 0 {
		at.Refuse("is empty; map a container's name to an image, or leave it out")
	}
	for _, container := range slices.Sorted(maps.Keys(images)) {
		CheckName(at.Key(container), withStandIns(container))
		if image := images[container]; !imageReference.MatchString(withStandIns(image)) {
			at.Key(container).Refuse("%s is not an image such as registry.example.com/app:2", strict.Quote(image))
		}
	}
}

// checkPatch accepts an object to merge, or a JSON Patch.
func checkPatch(at strict.Field, patch Document) {
	if patch == nil {
		return
	}
	var fields map[string]json.RawMessage
	var operations []map[string]json.RawMessage
	isObject := json.Unmarshal(patch, &fields) == nil
	isList := json.Unmarshal(patch, &operations) == nil
	switch {
	case !isObject && !isList:
		at.Refuse("must be an object to merge, or a list of JSON Patch operations")
	case len(fields)+len(operations) == 0:
		at.Refuse("is empty; leave it out to roll what is already pending")
	default:
		for i, operation := range operations {
			checkOperation(at.Index(i), operation)
		}
	}
}

// checkOperation checks one operation of a JSON Patch.
func checkOperation(at strict.Field, operation map[string]json.RawMessage) {
	// operands has the field that each operation needs. Every operation needs a path, which is checked below.
	operands := map[string]string{"add": "value", "replace": "value", "test": "value", "move": "from", "copy": "from", "remove": "path"}
	op := strings.Trim(string(operation["op"]), `"`)
	if operand, known := operands[op]; !known {
		at.Key("op").Refuse("%s is not a JSON Patch operation; %s", strict.Quote(op), strict.Hint(op, slices.Sorted(maps.Keys(operands))))
	} else if operand != "path" && operation[operand] == nil {
		at.Key(operand).Refuse("is required by %s", op)
	}
	if !strings.HasPrefix(string(operation["path"]), `"/`) {
		at.Key("path").Refuse("must be a JSON pointer such as /spec/template/spec/containers/0/image")
	}
}
