package dataset

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/croft/croft/internal/core/estimate"
)

// Bounds on the work of sampling one file.
const (
	mostGroups      = 20
	decodedBytes    = 64 << 20
	mostDecodedRows = 200_000
)

// readParquet takes the count from the footer, and samples row groups spread through the file.
func readParquet(content *io.SectionReader, size int) (data estimate.Data, err error) {
	// The library panics on some damaged files, and allocates whatever length the footer claims.
	defer func() {
		if cause := recover(); cause != nil {
			data, err = estimate.Data{}, fmt.Errorf("it is a damaged Parquet file: %v", cause)
		}
	}()
	var tail [8]byte
	if _, err := content.ReadAt(tail[:], content.Size()-8); err != nil || string(tail[4:]) != "PAR1" || int64(binary.LittleEndian.Uint32(tail[:])) > content.Size() {
		return data, errors.New("it is not a whole Parquet file")
	}
	file, err := parquet.OpenFile(content, content.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return data, fmt.Errorf("it is a damaged Parquet file: %w", err)
	}
	if data.Rows = file.NumRows(); data.Rows < 0 || data.Rows > 1e13 {
		return estimate.Data{}, errors.New("it is a damaged Parquet file: its count of rows is impossible")
	}
	groups, paths := file.RowGroups(), file.Schema().Columns()
	picked := min(len(groups), mostGroups)
	var parts []estimate.Data
	for i := range picked {
		at := (2*i + 1) * len(groups) / (2 * picked)
		part := estimate.Data{Rows: groups[at].NumRows()}
		// A row can be reached only by decoding those before it, so a large group is sampled from its start.
		share := min(1, decodedBytes/float64(picked)/float64(max(1, file.Metadata().RowGroups[at].TotalByteSize)))
		reach := min(part.Rows, mostDecodedRows/int64(picked), int64(share*float64(part.Rows))+8)
		err := sampleGroup(textColumns{groups[at], paths}, reach, int64(max(1, size/picked)), func(values parquet.Row) {
			part.Lengths = append(part.Lengths, rowLength(parquetRow(paths, values)))
		})
		if err != nil {
			return estimate.Data{}, fmt.Errorf("it is a damaged Parquet file: %w", err)
		}
		parts = append(parts, withRoom(part))
	}
	joined := Join(parts)
	data.Lengths, data.Longest = joined.Lengths, joined.Longest
	return data, nil
}

// textColumns leaves out the content of images and sounds, and columns of nulls, which the library cannot decode.
type textColumns struct {
	parquet.RowGroup
	paths [][]string
}

func (g textColumns) ColumnChunks() []parquet.ColumnChunk {
	return slices.DeleteFunc(slices.Clone(g.RowGroup.ColumnChunks()), func(chunk parquet.ColumnChunk) bool {
		path, logical := g.paths[chunk.Column()], chunk.Type().LogicalType()
		return path[len(path)-1] == "bytes" || logical != nil && logical.Unknown != nil
	})
}

// sampleGroup visits a uniform sample of a group's first rows.
func sampleGroup(group parquet.RowGroup, reach, wanted int64, visit func(parquet.Row)) error {
	if len(group.ColumnChunks()) == 0 {
		return nil
	}
	rows := parquet.NewRowGroupRowReader(group)
	defer func() { _ = rows.Close() }()
	buffer, random := make([]parquet.Row, 1), rand.New(rand.NewPCG(1, 2))
	for left := reach; left > 0 && wanted > 0; left-- {
		n, err := rows.ReadRows(buffer)
		if n == 1 && random.Int64N(left) < wanted {
			visit(buffer[0])
			wanted--
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil || n == 0 {
			return err
		}
	}
	return nil
}

func parquetRow(paths [][]string, values parquet.Row) row {
	in := row{}
	for _, value := range values {
		if value.IsNull() {
			continue
		}
		path := paths[value.Column()]
		if c := in.column(path[0]); value.Kind() != parquet.ByteArray {
			c.numbers++
		} else {
			c.add(path[len(path)-1], string(value.ByteArray()))
		}
	}
	return in
}
