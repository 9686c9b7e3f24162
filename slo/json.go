package slo

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/inferlat/inferlat/internal/strictjson"
)

// ParseObjectives reads a JSON list of objectives:
//
//	[{"name": "chat", "op": "chat", "measure": "ttft", "target": 0.99, "exclude_queue": true,
//	  "budget": {"base": "200ms", "per_1k_input": "15ms"}}]
//
// Fields are those of [Objective] in snake case, and a fixed budget may be just "200ms".
// An unknown field or an impossible value is an error that names it.
func ParseObjectives(b []byte) ([]Objective, error) {
	var list []json.RawMessage
	if err := strictjson.Decode(b, &list); err != nil {
		return nil, fmt.Errorf("slo: objectives: %w", err)
	}
	if list == nil {
		return nil, errors.New("slo: objectives: found null, want a list")
	}
	objectives := make([]Objective, len(list))
	for i, raw := range list {
		if err := objectives[i].decode(raw); err != nil {
			return nil, fmt.Errorf("slo: objective %d of %d: %w", i+1, len(list), err)
		}
	}
	if err := validate(objectives); err != nil {
		return nil, err
	}
	return objectives, nil
}

// jsonObjective is an Objective as JSON has it. The conversions list the fields by position, so that a
// field which is added to only one of the two types does not compile.
type jsonObjective struct {
	Name              string              `json:"name"`
	Op                string              `json:"op,omitempty"`
	Model             string              `json:"model,omitempty"`
	Class             string              `json:"class,omitempty"`
	Labels            Labels              `json:"labels,omitzero"`
	Calls             bool                `json:"calls,omitempty"`
	Measure           Measure             `json:"measure"`
	Stage             string              `json:"stage,omitempty"`
	Budget            Budget              `json:"budget,omitzero"`
	Target            float64             `json:"target"`
	ExcludeQueue      bool                `json:"exclude_queue,omitempty"`
	ExcludeNetwork    bool                `json:"exclude_network,omitempty"`
	ExcludeColdStarts bool                `json:"exclude_cold_starts,omitempty"`
	CutOff            strictjson.Duration `json:"cut_off,omitempty"`
	Confidence        float64             `json:"confidence,omitempty"`
	Period            strictjson.Duration `json:"period,omitempty"`
}

// MarshalJSON writes the form that [ParseObjectives] reads.
func (o Objective) MarshalJSON() ([]byte, error) {
	return json.Marshal(jsonObjective{
		o.Name, o.Op, o.Model, o.Class, o.Labels, o.Calls, o.Measure, o.Stage, o.Budget, o.Target,
		o.ExcludeQueue, o.ExcludeNetwork, o.ExcludeColdStarts, strictjson.Duration(o.CutOff), o.Confidence, strictjson.Duration(o.Period),
	})
}

// UnmarshalJSON reads one objective as strictly as [ParseObjectives] does. On an error, o is unchanged.
func (o *Objective) UnmarshalJSON(b []byte) error {
	var decoded Objective
	if err := decoded.decode(b); err != nil {
		return fmt.Errorf("slo: objective: %w", err)
	}
	if err := decoded.Validate(); err != nil {
		return err
	}
	*o = decoded
	return nil
}

// decode reads one objective without validating it.
func (o *Objective) decode(b []byte) error {
	var j jsonObjective
	if err := strictjson.Decode(b, &j); err != nil {
		return err
	}
	*o = Objective{
		j.Name, j.Op, j.Model, j.Class, j.Labels, j.Calls, j.Measure, j.Stage, j.Budget, j.Target,
		j.ExcludeQueue, j.ExcludeNetwork, j.ExcludeColdStarts, time.Duration(j.CutOff), j.Confidence, time.Duration(j.Period),
	}
	return nil
}

type jsonBudget struct {
	Base           strictjson.Duration `json:"base"`
	Per1kInput     strictjson.Duration `json:"per_1k_input,omitempty"`
	PerOutputToken strictjson.Duration `json:"per_output_token,omitempty"`
}

// MarshalJSON writes an object such as {"base": "200ms", "per_1k_input": "15ms"}.
func (b Budget) MarshalJSON() ([]byte, error) {
	return json.Marshal(jsonBudget{strictjson.Duration(b.Base), strictjson.Duration(b.Per1kInput), strictjson.Duration(b.PerOutputToken)})
}

// UnmarshalJSON reads the object that [Budget.MarshalJSON] writes, or a fixed budget such as "200ms".
func (b *Budget) UnmarshalJSON(data []byte) error {
	var j jsonBudget
	var err error
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		err = strictjson.Decode(data, &j)
	} else {
		err = strictjson.Decode(data, &j.Base)
	}
	if err != nil {
		return fmt.Errorf("budget: %w", err)
	}
	*b = Budget{time.Duration(j.Base), time.Duration(j.Per1kInput), time.Duration(j.PerOutputToken)}
	return nil
}
