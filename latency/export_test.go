package latency

// AsVersion1 drops what every Recorder keeps for its series and version 1 has no room for.
func AsVersion1(s *Snapshot) *Snapshot {
	for i := range s.Series {
		s.Series[i].inputs, s.Series[i].load = inputSizes{}, loadHistory{}
	}
	return s
}
