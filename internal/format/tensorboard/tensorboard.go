// Package tensorboard writes scalars as TensorBoard's event files: Event messages in TFRecord framing.
package tensorboard

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"math/bits"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// FileName returns a name that TensorBoard looks for. It reads a folder's files in the order of their names.
func FileName(now time.Time) string {
	return "events.out.tfevents." + now.UTC().Format("20060102-150405.000000") + ".gradus"
}

// The numbers of fields in event.proto and summary.proto.
const (
	eventTime, eventStep, eventVersion, eventSummary, eventSession = 1, 2, 3, 5, 7

	summaryValue, valueTag, valueScalar = 1, 1, 2
	sessionStatus, statusStart          = 1, 1
)

// AppendStart begins a file. It tells TensorBoard to drop what earlier files have from that step on.
func AppendStart(file []byte, now time.Time, step int) []byte {
	file = appendEvent(file, now, 0, eventVersion, []byte("brain.Event:2"))
	session := protowire.AppendVarint(protowire.AppendTag(nil, sessionStatus, protowire.VarintType), statusStart)
	return appendEvent(file, now, step, eventSession, session)
}

// A Scalar is one point of the curve that Tag names.
type Scalar struct {
	Tag   string
	Value float64
}

// AppendScalars adds one step's values.
func AppendScalars(file []byte, now time.Time, step int, scalars []Scalar) []byte {
	var summary []byte
	for _, s := range scalars {
		value := protowire.AppendTag(appendField(nil, valueTag, []byte(s.Tag)), valueScalar, protowire.Fixed32Type)
		summary = appendField(summary, summaryValue, protowire.AppendFixed32(value, math.Float32bits(float32(s.Value))))
	}
	return appendEvent(file, now, step, eventSummary, summary)
}

func appendField(message []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, field, protowire.BytesType), value)
}

func appendEvent(file []byte, now time.Time, step int, field protowire.Number, value []byte) []byte {
	event := protowire.AppendFixed64(protowire.AppendTag(nil, eventTime, protowire.Fixed64Type), math.Float64bits(float64(now.UnixMicro())/1e6))
	if step != 0 {
		event = protowire.AppendVarint(protowire.AppendTag(event, eventStep, protowire.VarintType), uint64(step))
	}
	event = appendField(event, field, value)
	return appendChecked(appendChecked(file, binary.LittleEndian.AppendUint64(nil, uint64(len(event)))), event)
}

// appendChecked adds data and TFRecord's masked checksum of it.
func appendChecked(file, data []byte) []byte {
	sum := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
	return binary.LittleEndian.AppendUint32(append(file, data...), bits.RotateLeft32(sum, -15)+0xa282ead8)
}
