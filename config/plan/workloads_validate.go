package plan

import (
	"maps"
	"slices"
	"strings"
	"time"

	"stagger.dev/stagger/config/strict"
)

const maxBeforeStop = Duration(5 * time.Minute)

func (w *Workloads) validate(at strict.Field, lastTier bool) {
	w.validateTargets(at)
	w.validateChange(at)
	w.validateWithhold(at.Key("withhold"))
	checkZones(at, w.Order, w.ZoneOrder, w.ZoneLabel)
	if isWrittenAsZero(w.MaxUnavailable) {
		at.Key("maxUnavailable").Refuse("must be more than zero, or no pod could be replaced")
	}
	w.validateRequiredRollout(at.Key("requiredRollout"), lastTier)
	w.validateRoute(at)
	if w.Strategy == Canary {
		w.validateCanary(at)
	}
	if w.BeforeStop != nil {
		w.BeforeStop.validate(at.Key("beforeStop"), w.Strategy)
	}
}

// validateTargets checks which workloads the tier names. With manifests it need name none, since those bring their own.
func (w *Workloads) validateTargets(at strict.Field) {
	w.validateNamespaces(at)
	checkSelector(at.Key("selector"), w.Selector)
	targets := []strict.Choice{
		strict.If("selector", at.Key("selector").Written()), strict.If("names", len(w.Names) > 0), strict.If("all", w.All),
	}
	if len(w.Manifests) > 0 {
		at.AtMostOne(targets...)
	} else {
		at.ExactlyOne(targets...)
	}
	seen := unique{}
	for i, name := range w.Names {
		w.Names[i] = checkWorkloadName(at.Key("names").Index(i), name)
		seen.add(at.Key("names").Index(i), w.Names[i])
	}
}

// validateNamespaces checks namespace and namespaces, of which a tier has at most one.
func (w *Workloads) validateNamespaces(at strict.Field) {
	list := at.Key("namespaces")
	at.AtMostOne(strict.If("namespace", at.Key("namespace").Written()), strict.If("namespaces", list.Written()))
	checkNamespace(at.Key("namespace"), w.Namespace)
	switch {
	case list.Written() && len(w.Namespaces) == 0:
		list.Refuse("is empty; list the namespaces, such as [shop, payments]")
	case list.Written() && len(w.Manifests) > 0:
		list.Refuse("can't be combined with manifests, which need one namespace for the objects that name none; use namespace")
	}
	seen := unique{}
	for i, namespace := range w.Namespaces {
		checkNamespace(list.Index(i), namespace)
		seen.add(list.Index(i), namespace)
	}
}

// checkWorkloadName takes kubectl's spellings of a kind, and returns kind/name with the kind singular and in lower case.
func checkWorkloadName(at strict.Field, text string) string {
	shortNames := map[string]string{"statefulset": "sts", "deployment": "deploy", "daemonset": "ds"}
	written, name, found := strings.Cut(text, "/")
	if !found {
		at.Refuse("%s has no kind; write it like statefulset/ingester or deployment/web", strict.Quote(text))
		return text
	}
	checkObjectName(at, name)
	spelling := strings.TrimSuffix(strings.ToLower(written), ".apps")
	for kind, short := range shortNames {
		if spelling == kind || spelling == kind+"s" || spelling == short {
			return kind + "/" + name
		}
	}
	at.Refuse("%s is not a kind of workload; %s", strict.Quote(written), strict.Hint(written, slices.Sorted(maps.Keys(shortNames))))
	return text
}

// validateChange checks that the tier has at most one change, of which a restart of its manifests is a part. With none it
// rolls what is already pending.
func (w *Workloads) validateChange(at strict.Field) {
	at.AtMostOne(
		strict.If("images", len(w.Images) > 0),
		strict.If("patch", w.Patch != nil),
		strict.If("manifests", len(w.Manifests) > 0),
		strict.If("restart", w.Restart && len(w.Manifests) == 0),
		strict.If("expect", w.Expect != nil),
	)
	w.Images.validate(at.Key("images"))
	checkPatch(at.Key("patch"), w.Patch)
	if at.Key("manifests").Written() && len(w.Manifests) == 0 {
		at.Key("manifests").Refuse("is empty; leave it out to roll what is already pending")
	}
	if w.Expect == nil {
		return
	}
	w.Expect.Images.validate(at.Key("expect").Key("images"))
	if w.Strategy == Canary {
		at.Key("expect").Refuse("can't be combined with strategy Canary, which has to make the change itself")
	}
}

func (w *Workloads) validateWithhold(at strict.Field) {
	switch {
	case !w.Withhold:
	case w.MakesChange():
		at.Refuse("is for a change that something else makes, so it goes with expect or with no change; " +
			"strategy OnDelete gives the plan's own change an order by zone")
	case w.Strategy == Watch, w.Strategy == Canary:
		at.Refuse("can't be combined with strategy %s", w.Strategy)
	}
}

// validateRequiredRollout takes a percentage or a word, and stores it in its one spelling.
func (w *Workloads) validateRequiredRollout(at strict.Field, lastTier bool) {
	if !at.Written() {
		return
	}
	var share Amount
	notAmount := share.UnmarshalText([]byte(w.RequiredRollout))
	word, notWord := strict.OneOf(w.RequiredRollout, []string{"full", "none", "maxUnavailable"})
	switch {
	case notAmount == nil && share.Percent:
		w.RequiredRollout = share.String()
	case notWord == nil:
		w.RequiredRollout = word
	default:
		at.Refuse(`%s is not a percentage such as "90%%", and %v`, strict.Quote(w.RequiredRollout), notWord)
		return
	}
	if !lastTier && w.RequiredRollout != "full" {
		at.Refuse("must be full, except on the last tier: the next tier starts only when this one is complete")
	}
}

func (b BeforeStop) validate(at strict.Field, strategy Strategy) {
	if strategy == Watch {
		at.Refuse("has no effect under strategy Watch, which stops no pod")
	}
	if b.Port < 1 || b.Port > 65535 {
		at.Key("port").Refuse("must be from 1 to 65535")
	}
	isPath := strings.HasPrefix(b.Path, "/") && !strings.ContainsFunc(b.Path, func(r rune) bool { return r <= ' ' })
	if b.Path != "" && !isPath {
		at.Key("path").Refuse("must begin with / and hold no spaces")
	}
	checkPositive(at.Key("timeout"), b.Timeout)
	if b.Timeout > maxBeforeStop {
		at.Key("timeout").Refuse("must be at most %s, since a pause waits for the call", maxBeforeStop)
	}
}
