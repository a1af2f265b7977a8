package status

// Forget implements ledger.Forgetter.
func (s *scope) Forget() {
	s.ledger.BeginList()
	s.ledger.EndList()
	s.listed = false
}
