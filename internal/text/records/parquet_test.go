package records

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

func marshal(t *testing.T, v any) []byte {
	raw, err := thrift.Marshal(new(thrift.CompactProtocol), v)
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

func TestALargeRowGroupIsRefused(t *testing.T) {
	var file bytes.Buffer
	if err := parquet.Write(&file, []struct{ Text string }{{"a"}}); err != nil {
		t.Fatal(err)
	}
	opened, err := parquet.OpenFile(bytes.NewReader(file.Bytes()), int64(file.Len()))
	if err != nil {
		t.Fatal(err)
	}
	opened.Metadata().RowGroups[0].Columns[0].MetaData.TotalUncompressedSize = maxRowGroup + 1
	footer := marshal(t, opened.Metadata())
	raw := slices.Concat(file.Bytes(), footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte("PAR1"))
	if _, err := texts(NewParquet(bytes.NewReader(raw), int64(len(raw)))); err == nil || !strings.Contains(err.Error(), "limit of 4 GiB") {
		t.Errorf("got %v", err)
	}
}

func TestPagesAreCheckedBeforeTheyAreRead(t *testing.T) {
	const size = 5000
	for _, codec := range []format.CompressionCodec{format.Snappy, format.Gzip, format.Brotli, format.Zstd} {
		body, err := parquet.LookupCompressionCodec(codec).Encode(nil, make([]byte, size))
		if err != nil {
			t.Fatal(err)
		}
		for claimed, phrase := range map[int32]string{size: "", size - 1: "larger than its header says", maxPage + 1: "limit of 128 MiB"} {
			page := append(marshal(t, &format.PageHeader{UncompressedPageSize: claimed, CompressedPageSize: int32(len(body))}), body...)
			err := checkPages(bytes.NewReader(page), &format.ColumnMetaData{Codec: codec, TotalCompressedSize: int64(len(page))})
			if (err == nil) != (phrase == "") || err != nil && !strings.Contains(err.Error(), phrase) {
				t.Errorf("%v, %d bytes: %v", codec, claimed, err)
			}
		}
	}
}
