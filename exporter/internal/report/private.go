package report

import "github.com/stalewatch/stalewatch/internal/view"

// withoutNames returns a definition that names no manager and no field, and still counts the fields.
func withoutNames(d view.Definition) *view.Definition {
	d.MorePinDrift += len(d.PinDrift)
	d.PinDrift = nil
	d.Recent = convert(d.Recent, changeWithoutNames)
	d.LoosenedBy = convert(d.LoosenedBy, changeWithoutNames)
	d.DriftFrom = convert(d.DriftFrom, changeWithoutNames)
	return &d
}

func changeWithoutNames(c view.DefinitionChange) view.DefinitionChange {
	c.Manager = ""
	c.MoreFields += len(c.Fields)
	c.Fields = nil
	return c
}
