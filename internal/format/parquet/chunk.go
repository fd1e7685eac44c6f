package parquet

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/encoding/plain"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// chunkReader reads one column of one row group.
type chunkReader struct {
	column
	meta       *format.ColumnMetaData
	dictionary [][]byte
	// row is that of the last value, and rows where to stop.
	row, rows int64
	visit     func(Value)
}

func (r *chunkReader) read(content io.ReaderAt) error {
	start := r.meta.DataPageOffset
	if offset := r.meta.DictionaryPageOffset; offset > 0 && offset < start {
		start = offset
	}
	pages := bufio.NewReader(io.NewSectionReader(content, start, r.meta.TotalCompressedSize))
	headers := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(pages))
	// A row may go on in the next page, so only the start of another ends it.
	for r.row < r.rows {
		if _, err := pages.Peek(1); errors.Is(err, io.EOF) {
			break
		}
		var header format.PageHeader
		if err := headers.Decode(&header); err != nil {
			return err
		}
		if max(header.CompressedPageSize, header.UncompressedPageSize, header.DataPageHeader.V.NumValues, header.DataPageHeaderV2.V.NumValues) > largestPart {
			return errors.New("a page is too large")
		}
		body := make([]byte, header.CompressedPageSize)
		if _, err := io.ReadFull(pages, body); err != nil {
			return err
		}
		if err := r.page(&header, body); err != nil {
			return err
		}
	}
	return nil
}

func (r *chunkReader) page(header *format.PageHeader, body []byte) (err error) {
	size := int(header.UncompressedPageSize)
	if header.Type == format.DataPageV2 {
		// Here the levels come first, and are never packed.
		h := header.DataPageHeaderV2.V
		split, end := h.RepetitionLevelsByteLength, h.RepetitionLevelsByteLength+h.DefinitionLevelsByteLength
		values := body[end:]
		if packed, stated := h.IsCompressed.Get(); (packed || !stated) && len(values) > 0 {
			if values, err = unpack(r.meta.Codec, values, size-int(end)); err != nil {
				return err
			}
		}
		return r.values(int(h.NumValues), h.Encoding, body[:split], body[split:end], values)
	}
	if body, err = unpack(r.meta.Codec, body, size); err != nil {
		return err
	}
	switch {
	case header.Type == format.DataPage:
		cut := func(highest uint8) (levels []byte) {
			if highest > 0 {
				end := 4 + int(binary.LittleEndian.Uint32(body))
				levels, body = body[4:end], body[end:]
			}
			return levels
		}
		repetitions := cut(r.repeats)
		definitions := cut(r.present)
		return r.values(int(header.DataPageHeader.V.NumValues), header.DataPageHeader.V.Encoding, repetitions, definitions, body)
	case header.Type == format.DictionaryPage && r.meta.Type == format.ByteArray:
		r.dictionary, err = r.texts(format.Plain, body, 0)
	}
	return err
}

func (r *chunkReader) values(count int, encoding format.Encoding, repetitions, definitions, data []byte) error {
	repeats, err := levels(repetitions, r.repeats, count)
	if err != nil {
		return err
	}
	present, err := levels(definitions, r.present, count)
	if err != nil {
		return err
	}
	var texts [][]byte
	isText := r.meta.Type == format.ByteArray
	if n := bytes.Count(present, []byte{r.present}); isText && n > 0 {
		if texts, err = r.texts(encoding, data, n); err != nil {
			return err
		}
	}
	for i := range count {
		if repeats[i] == 0 {
			r.row++
		}
		if r.row >= r.rows {
			break
		}
		if present[i] == r.present {
			value := Value{Row: r.row, Path: r.path, IsText: isText}
			if isText {
				value.Text, texts = texts[0], texts[1:]
			}
			r.visit(value)
		}
	}
	return nil
}

func levels(data []byte, highest uint8, count int) ([]uint8, error) {
	if highest == 0 || count == 0 {
		return make([]uint8, count), nil
	}
	decoded, err := (&rle.Encoding{BitWidth: bits.Len8(highest)}).DecodeLevels(nil, data)
	if err != nil {
		return nil, err
	}
	return decoded[:count], nil
}

// texts decodes a page's strings. The count matters only for indexes into the dictionary, which are padded.
func (r *chunkReader) texts(encoding format.Encoding, data []byte, count int) (texts [][]byte, err error) {
	var offsets []uint32
	switch encoding {
	case format.PlainDictionary, format.RLEDictionary: //nolint:staticcheck // older writers still use the first
		indexes, err := new(rle.DictionaryEncoding).DecodeInt32(nil, data)
		if err != nil {
			return nil, err
		}
		for _, index := range indexes[:count] {
			texts = append(texts, r.dictionary[index])
		}
	case format.Plain:
		data, offsets, err = new(plain.Encoding).DecodeByteArray(nil, data, nil)
	case format.DeltaLengthByteArray:
		data, offsets, err = new(delta.LengthByteArrayEncoding).DecodeByteArray(nil, data, nil)
	case format.DeltaByteArray:
		data, offsets, err = new(delta.ByteArrayEncoding).DecodeByteArray(nil, data, nil)
	default:
		err = fmt.Errorf("croft does not read the encoding %v", encoding)
	}
	for i := 1; err == nil && i < len(offsets); i++ {
		texts = append(texts, data[offsets[i-1]:offsets[i]])
	}
	return texts, err
}

// unpack gives the size bytes that data stands for.
func unpack(codec format.CompressionCodec, data []byte, size int) (out []byte, err error) {
	if codec == format.Uncompressed {
		return data, nil
	}
	out = make([]byte, size)
	var stream io.Reader
	switch codec {
	case format.Snappy:
		if n, err := snappy.DecodedLen(data); err != nil || n != size {
			return nil, errors.New("a page has the wrong size")
		}
		return snappy.Decode(out, data)
	case format.Lz4Raw:
		_, err = lz4.UncompressBlock(data, out)
		return out, err
	case format.Zstd:
		decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(largestPart))
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		return decoder.DecodeAll(data, out[:0])
	case format.Gzip:
		stream, err = gzip.NewReader(bytes.NewReader(data))
	case format.Brotli:
		stream = brotli.NewReader(bytes.NewReader(data))
	default:
		err = fmt.Errorf("croft does not read the compression %v", codec)
	}
	if err == nil {
		_, err = io.ReadFull(stream, out)
	}
	return out, err
}
