package builtin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/model/llama"
)

// ropeKeys are config.json's keys for rotary positions. transformers 5 writes rope_parameters, and 4 the rest.
type ropeKeys struct {
	Parameters      map[string]json.RawMessage `json:"rope_parameters"`
	Scaling         map[string]json.RawMessage `json:"rope_scaling"`
	Theta           *float64                   `json:"rope_theta"`
	Share           *float64                   `json:"partial_rotary_factor"`
	OriginalContext *int                       `json:"original_max_position_embeddings"`
}

// ropeParameters is the inside of rope_parameters or rope_scaling.
type ropeParameters struct {
	Type            string   `json:"rope_type"`
	OldType         string   `json:"type"`
	Theta           *float64 `json:"rope_theta"`
	Share           *float64 `json:"partial_rotary_factor"`
	Factor          float64  `json:"factor"`
	Low             float64  `json:"low_freq_factor"`
	High            float64  `json:"high_freq_factor"`
	OriginalContext *int     `json:"original_max_position_embeddings"`

	ByLayerType map[string]json.RawMessage `json:"full_attention"`
}

// rope settles keys that stand twice as transformers 5 does.
func (k ropeKeys) rope(context int) (theta float64, scaling llama.RopeScaling, err error) {
	key, values := "rope_parameters", k.Parameters
	if len(k.Scaling) > 0 {
		key, values = "rope_scaling", k.Scaling
	}
	var p ropeParameters
	if len(values) > 0 {
		text, _ := json.Marshal(values) // It was read as JSON.
		if err := huggingface.DecodeConfig(text, &p); err != nil {
			return 0, scaling, fmt.Errorf("%s: %w", key, err)
		}
	}
	theta, kind := *cmp.Or(p.Theta, k.Theta, new(10000.0)), cmp.Or(p.Type, p.OldType, "default")
	switch {
	case theta <= 0:
		err = errors.New("rope_theta must be at least 1")
	case *cmp.Or(p.Share, k.Share, new(1.0)) != 1:
		err = errors.New("a partial_rotary_factor other than 1 is not supported")
	case p.ByLayerType != nil:
		err = fmt.Errorf("%s by layer type is not supported", key)
	case kind == "default":
	case kind != "linear" && kind != "llama3":
		err = fmt.Errorf("%s has the rope_type %.40q, and only default, linear and llama3 are supported", key, kind)
	case p.Factor <= 0:
		err = fmt.Errorf("%s needs a factor above 0", key)
	case kind == "linear":
		scaling.Factor = p.Factor
	case p.Low <= 0 || p.High <= 0:
		err = fmt.Errorf("%s needs a low_freq_factor and a high_freq_factor above 0", key)
	default:
		original := *cmp.Or(k.OriginalContext, p.OriginalContext, &context)
		scaling = llama.RopeScaling{Factor: p.Factor, LowFreqFactor: p.Low, HighFreqFactor: p.High, OriginalContext: original}
	}
	return theta, scaling, err
}

func ropeType(s llama.RopeScaling) string {
	switch {
	case s.Factor == 0:
		return "default"
	case s.OriginalContext == 0:
		return "linear"
	}
	return "llama3"
}

// writtenRope has both forms, since each version of transformers would silently take defaults without its own.
type writtenRope struct {
	Parameters map[string]any    `json:"rope_parameters"`
	Theta      huggingface.Float `json:"rope_theta"`
	Scaling    map[string]any    `json:"rope_scaling"`
}

func writeRope(theta float64, s llama.RopeScaling) writtenRope {
	scaling := func() map[string]any {
		keys := map[string]any{"rope_type": ropeType(s)}
		if s.Factor != 0 {
			keys["factor"] = huggingface.Float(s.Factor)
		}
		if s.OriginalContext != 0 {
			keys["low_freq_factor"], keys["high_freq_factor"] = huggingface.Float(s.LowFreqFactor), huggingface.Float(s.HighFreqFactor)
			keys["original_max_position_embeddings"] = s.OriginalContext
		}
		return keys
	}
	w := writtenRope{Parameters: scaling(), Theta: huggingface.Float(theta)}
	w.Parameters["rope_theta"] = w.Theta
	if s.Factor != 0 {
		w.Scaling = scaling()
	}
	return w
}
