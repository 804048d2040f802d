package workflows

// recorded is how many entries the cluster's rollback record is known to have had. All its tiers share the one record.
func (c *clusterRun) recorded() (entries int) {
	for _, t := range c.all() {
		entries = max(entries, t.Cursor.Recorded)
		// The first release kept no count. Nothing is replaced or changed before its entry is stored, though.
		if t.Cursor.Replaced > 0 || t.View.Replaced > 0 || len(t.Carrying) > 0 {
			entries = max(entries, 1)
		}
	}
	return entries
}
