package evidence

// minOverdueMS is the age from which a change that has not arrived is followed. It is also how much
// a reported lag may fall short of the last age seen and still be taken for that change's.
const minOverdueMS = 2000

// overdue follows the oldest changes of one sort that have not reached a stage, to tell whether
// their arrival was seen. If it was not, as when the controller is restarted, their lag is only a
// lower bound.
type overdue struct {
	count uint64
	ageMS int64
	// arrivedMS is the worst lag reported since they became overdue.
	arrivedMS int64
}

// pending counts those that have not been seen to arrive.
func (o overdue) pending() uint64 {
	if o.arrivedMS > 0 && o.arrivedMS+minOverdueMS > o.ageMS {
		return 0
	}
	return o.count
}

// update takes the age and number now measured, and returns how many have gone without arriving.
func (o *overdue) update(ageMS int64, count int) (lost uint64) {
	if ageMS+jitterMS < o.ageMS {
		lost = o.pending()
		*o = overdue{}
	}
	if ageMS < minOverdueMS {
		o.arrivedMS = 0
		return lost
	}
	o.ageMS = ageMS
	o.count = uint64(max(count, 1))
	return lost
}
