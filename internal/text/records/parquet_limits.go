package records

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// The limits of a Parquet file, in bytes after decompression.
const (
	maxFooter     = 32 << 20
	maxRowGroup   = 4 << 30 // of one column
	maxPage       = 128 << 20
	maxPageValues = 1 << 24
)

// checkPages checks one column of a row group against the limits. parquet-go allocates whatever a page's
// header asks for, and then whatever its contents expand to.
func checkPages(source io.ReaderAt, chunk *format.ColumnMetaData) error {
	offset := chunk.DataPageOffset
	if chunk.DictionaryPageOffset != 0 {
		offset = chunk.DictionaryPageOffset
	}
	buffer := bufio.NewReader(nil)
	for end := offset + chunk.TotalCompressedSize; offset < end; {
		buffer.Reset(io.NewSectionReader(source, offset, end-offset))
		r := new(thrift.CompactProtocol).NewReader(buffer)
		var page format.PageHeader
		if err := thrift.NewDecoder(r).Decode(&page); err != nil {
			return damaged(err)
		}
		v2 := page.DataPageHeaderV2.V
		values := max(page.DataPageHeader.V.NumValues, v2.NumValues, page.DictionaryPageHeader.V.NumValues)
		if max(page.UncompressedPageSize, page.CompressedPageSize) > maxPage || values > maxPageValues {
			return fmt.Errorf("a page is larger than the limit of %d MiB or %d values; write the file with smaller row groups", maxPage>>20, maxPageValues)
		}
		offset += int64(r.BytesRead())
		levels := int64(v2.DefinitionLevelsByteLength) + int64(v2.RepetitionLevelsByteLength) // never compressed
		buffer.Reset(io.NewSectionReader(source, offset+levels, max(0, int64(page.CompressedPageSize)-levels)))
		compressed := !v2.IsCompressed.Valid || v2.IsCompressed.V
		if compressed && expandsPast(int64(page.UncompressedPageSize), chunk.Codec, buffer) {
			return damaged("a page is larger than its header says")
		}
		offset += int64(max(0, page.CompressedPageSize))
	}
	return nil
}

// expandsPast reports whether a page decompresses to more than size. It leaves other damage to parquet-go.
func expandsPast(size int64, codec format.CompressionCodec, page *bufio.Reader) bool {
	var (
		r   io.Reader
		err error
	)
	switch codec {
	case format.Snappy:
		claimed, _ := binary.ReadUvarint(page)
		return claimed > uint64(size)
	case format.Zstd:
		var header zstd.Header
		start, _ := page.Peek(zstd.HeaderMaxSize)
		if header.Decode(start) == nil && max(header.FrameContentSize, header.WindowSize) > maxPage {
			return true
		}
		r, err = zstd.NewReader(page, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxPage))
	case format.Gzip:
		r, err = gzip.NewReader(page)
	case format.Brotli:
		r = brotli.NewReader(page)
	default: // none, or LZ4, which can't expand far
		return false
	}
	if err != nil {
		return false
	}
	n, _ := io.CopyN(io.Discard, r, size+1)
	return n > size
}
