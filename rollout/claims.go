package rollout

// Claim is a share of a budget, such as "1 of statefulset/ingester".
type Claim struct {
	Of    string `json:"of"`
	Count int    `json:"count"`
	// Limit is how much all moves in flight may claim together, this one included. A survey lowers it by whatever is
	// down for another cause than a move in flight.
	Limit int `json:"limit"`
}

// Claimed is how much of each budget is taken. Whatever admits disruptions counts with it.
type Claimed map[string]int

// Take counts claims, whether or not they fit.
func (c Claimed) Take(claims []Claim) {
	for _, claim := range claims {
		c[claim.Of] += claim.Count
	}
}

// Full names the first budget that has no room for its claim, or returns "" if all fit.
func (c Claimed) Full(claims []Claim) string {
	for _, claim := range claims {
		if c[claim.Of]+claim.Count > claim.Limit {
			return claim.Of
		}
	}
	return ""
}
