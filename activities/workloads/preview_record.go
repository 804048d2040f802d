package workloads

import (
	"context"

	"stagger.dev/stagger/activities/kube/changes"
)

// weighRecord adds up what the tier will put in the rollback record beside its own changes, which try has counted: an entry for
// each change of somebody else's that it rolls, and its manifests.
func (p *preview) weighRecord(context.Context) error {
	for _, target := range p.adopted {
		p.RecordBytes += p.ledger.Weigh(changes.Trial{Target: target}, changes.Edit{})
	}
	storesManifests := len(p.spec.Manifests) > 0 && !p.manifestsStored && p.RecordBytes > 0
	if !storesManifests {
		return nil
	}
	objects, err := p.parseManifests()
	p.RecordBytes += p.manifestStore().Weigh(p.manifestsKey(), objects)
	return err
}
