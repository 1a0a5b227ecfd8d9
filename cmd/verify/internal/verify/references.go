package verify

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/text/textio"
)

// Steps is the number of losses in a reference's list.
const Steps = 10

const maxLossesSize = 64 << 10

// See reference/README.md.
var (
	//go:embed reference/model.bin
	embeddedModel string
	//go:embed reference/debug_state.bin
	embeddedState string
	//go:embed reference/losses.txt
	embeddedLosses string
)

// Embedded returns the files of a small reference that PyTorch computed.
func Embedded() (model, state, losses *io.SectionReader) {
	open := func(file string) *io.SectionReader {
		return io.NewSectionReader(strings.NewReader(file), 0, int64(len(file)))
	}
	return open(embeddedModel), open(embeddedState), open(embeddedLosses)
}

// Published returns the published losses that start at a state's own loss, and whose they are, or nil.
func Published(loss float64) (losses []float64, source string) {
	for source, losses := range map[string][]float64{
		"llm.c":   {5.2700071, 4.0597067, 3.3751230, 2.8007827, 2.3153822, 1.8490286, 1.3946564, 0.9991465, 0.6240804, 0.3765110},
		"llm.cpp": {11.0192699, 9.4176140, 8.5316162, 7.7096872, 6.4356556, 5.7861204, 4.9395738, 4.3603554, 3.6258688, 3.1049943},
	} {
		if math.Abs(loss-losses[0]) <= 1e-4 {
			return losses, source
		}
	}
	return nil, ""
}

// ReadLosses reads ten losses, one a line. The caller adds the file's name to errors.
func ReadLosses(r io.Reader) ([]float64, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxLossesSize+1))
	if err != nil {
		return nil, err
	}
	tooLong := len(text) > maxLossesSize
	if decoded, err := textio.Decode(text); err == nil && !textio.IsBinary(decoded) {
		text = decoded
	}
	if kind := filekind.Of(text); kind != filekind.Text {
		return nil, kind.Mismatch("a list of losses")
	}
	if tooLong {
		return nil, errors.New("it is far too long for a list of ten losses")
	}
	var losses []float64
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		loss, err := strconv.ParseFloat(line, 64)
		if err != nil || math.IsNaN(loss) || math.IsInf(loss, 0) {
			return nil, fmt.Errorf("line %d is %.40q, and must be one number such as 5.27", i+1, line)
		}
		losses = append(losses, loss)
	}
	if len(losses) != Steps {
		return nil, fmt.Errorf("it has %d losses, and must have %d", len(losses), Steps)
	}
	return losses, nil
}
