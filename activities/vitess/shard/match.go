package shard

import (
	"slices"
	"strings"
)

// IsAt reports whether a tablet's hostname is the pod's IP or one of its DNS names.
func (p Pod) IsAt(hostname string) bool {
	return slices.ContainsFunc(p.addresses(), func(address string) bool { return slices.Contains(spellings(hostname), address) })
}

// Hosts is a set of tablets' hostnames, in every spelling.
type Hosts map[string]bool

// PrimaryHosts returns the hostnames of the primaries among some records.
func PrimaryHosts(records []Record) Hosts {
	hosts := Hosts{}
	for _, record := range records {
		if record.Type != Primary {
			continue
		}
		for _, spelling := range spellings(record.Hostname) {
			hosts[spelling] = true
		}
	}
	return hosts
}

// Has reports whether a pod is at one of the hostnames.
func (h Hosts) Has(pod Pod) bool {
	return slices.ContainsFunc(pod.addresses(), func(address string) bool { return h[address] })
}

// addresses lists the names by which a tablet in the pod may be known.
func (p Pod) addresses() []string {
	addresses := []string{p.Name}
	if p.IP != "" {
		dashed := strings.NewReplacer(".", "-", ":", "-").Replace(p.IP)
		addresses = append(addresses, p.IP, dashed+"."+p.Namespace)
	}
	if p.DNSName != "" {
		addresses = append(addresses, p.DNSName, strings.TrimSuffix(p.DNSName, "."+p.Namespace))
	}
	return addresses
}

// spellings gives a hostname as it is, and without the cluster's domain.
func spellings(hostname string) []string {
	hostname = strings.ToLower(hostname)
	all := []string{hostname}
	for _, zone := range []string{".svc.", ".pod."} {
		if i := strings.LastIndex(hostname+".", zone); i > 0 {
			all = append(all, hostname[:i])
		}
	}
	return all
}

// Match finds the record of each pod that has one, by the pod's name, and returns the records that have no pod.
func Match(records []Record, pods []Pod) (matched map[string]Record, unmatched []Record) {
	byAddress := make(map[string]string, 3*len(pods))
	for _, pod := range pods {
		for _, address := range pod.addresses() {
			byAddress[address] = pod.Name
		}
	}
	matched = make(map[string]Record, len(pods))
	for _, record := range records {
		var pod string
		for _, spelling := range spellings(record.Hostname) {
			if name, ok := byAddress[spelling]; ok {
				pod = name
			}
		}
		// A tablet that crashed keeps its hostname, and its IP may since have gone to another pod.
		switch rival, taken := matched[pod]; {
		case pod == "", taken && !record.Started.After(rival.Started):
			unmatched = append(unmatched, record)
		case taken:
			matched[pod] = record
			unmatched = append(unmatched, rival)
		default:
			matched[pod] = record
		}
	}
	return matched, unmatched
}
