package engine

// Seen returns what the model knows about the traffic that it was fitted on.
func (m *Model) Seen() fittedTraffic { return m.seen }

// SetOp, SetModel and SetClass name a request as a Sink would.

func (r *Request) SetOp(op string)       { r.names.op = op }
func (r *Request) SetModel(model string) { r.names.model = model }
func (r *Request) SetClass(class string) { r.names.class = class }
