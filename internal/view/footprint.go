package view

import "github.com/stalewatch/stalewatch/internal/footprint"

// Footprint joins the subject's usage of rights with the cost and the reads of its caches. It is nil if
// neither rights nor reads are recorded.
func (s *Subject) Footprint() *footprint.Usage {
	var joined footprint.Usage
	recorded := s.Usage != nil
	if recorded {
		joined = *s.Usage
	}
	for _, resource := range s.Resources {
		cache := footprint.Cache{Group: resource.Resource.Group, Resource: resource.Resource.Name}
		held := false
		for _, result := range resource.Results {
			// The hook measures objects as they are held, and the tap only as they were sent.
			if result.Cost != nil && (!held || result.Witness == WitnessHook) {
				held = true
				cache.Objects = result.Cost.Objects
				cache.Bytes = result.Cost.Bytes
			}
		}
		if reads := resource.Reads; reads != nil {
			recorded = true
			cache.Reads = &footprint.Reads{
				Gets: reads.Gets, Lists: reads.Lists + reads.Lookups, Scanned: reads.Scanned, Objects: uint64(reads.ObjectsRead),
			}
		}
		if held {
			joined.Caches = append(joined.Caches, cache)
		}
	}
	if !recorded {
		return nil
	}
	return &joined
}
