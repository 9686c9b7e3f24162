package latency

// AsVersion1 drops what every Recorder keeps for its series and version 1 has no room for.
func AsVersion1(s *Snapshot) *Snapshot {
	for i := range s.Series {
		s.Series[i].inputs, s.Series[i].load = inputSizes{}, loadHistory{}
	}
	return s
}

// FixedPart returns as many bytes as an encoding of s has before its sections.
func FixedPart(s *Snapshot) []byte {
	e := encoder{b: []byte("ILsn\x02")}
	e.snapshot(s)
	return e.b
}
