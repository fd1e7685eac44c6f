// Package parquet reads the text of a Parquet file's first rows in each row group.
//
// It joins up parquet-go's metadata and encodings rather than using that library's
// reader, whose start-up every croft command would pay.
package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// largestPart bounds the footer and each page, packed or not, whatever a damaged file claims.
const largestPart = 256 << 20

// File is an open file.
type File struct {
	Rows   int64
	Groups []Group
}

// Group is a row group.
type Group struct {
	Rows int64
	// Bytes is its unpacked size.
	Bytes int64

	content *io.SectionReader
	chunks  []format.ColumnChunk
	columns []column
}

// column is a leaf of the schema, with the levels at which its value is present and its innermost list repeats.
type column struct {
	path             []string
	present, repeats uint8
}

// Open reads a file's footer.
func Open(content *io.SectionReader) (file File, err error) {
	defer guard(&err)
	var tail [8]byte
	if _, err := content.ReadAt(tail[:], content.Size()-8); err != nil || string(tail[4:]) != "PAR1" {
		return file, errors.New("its footer is missing or encrypted")
	}
	size := int64(binary.LittleEndian.Uint32(tail[:]))
	if size > min(largestPart, content.Size()-8) {
		return file, errors.New("its footer is too large")
	}
	footer := make([]byte, size)
	if _, err := content.ReadAt(footer, content.Size()-8-size); err != nil {
		return file, err
	}
	var meta format.FileMetaData
	if err := thrift.Unmarshal(new(thrift.CompactProtocol), footer, &meta); err != nil {
		return file, err
	}
	var columns []column
	for rest := meta.Schema[1:]; len(rest) > 0; {
		rest = addLeaves(&columns, rest, column{})
	}
	for _, group := range meta.RowGroups {
		if file.Rows += group.NumRows; group.NumRows < 0 || group.NumRows > 1e12 || len(group.Columns) != len(columns) {
			return File{}, errors.New("its footer contradicts itself")
		}
		file.Groups = append(file.Groups, Group{group.NumRows, group.TotalByteSize, content, group.Columns, columns})
	}
	return file, nil
}

// addLeaves consumes one node of the flattened schema, with all that is under it.
func addLeaves(columns *[]column, schema []format.SchemaElement, c column) (rest []format.SchemaElement) {
	const deepest = 100
	node, rest := schema[0], schema[1:]
	if c.path = append(c.path[:len(c.path):len(c.path)], node.Name); len(c.path) > deepest {
		panic("the schema nests too deeply")
	}
	if node.RepetitionType.V != format.Required {
		c.present++
	}
	if node.RepetitionType.V == format.Repeated {
		c.repeats++
	}
	if node.NumChildren.V == 0 {
		*columns = append(*columns, c)
	}
	for range node.NumChildren.V {
		rest = addLeaves(columns, rest, c)
	}
	return rest
}

// guard turns a panic into an error. Every length and index in a file may be wrong, and the decoders trust some of them.
func guard(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("its content is inconsistent (%v)", cause)
	}
}

// Value is one value that is not null.
type Value struct {
	// Row counts from the start of the group, and Path names the leaf from its top-level column down.
	Row  int64
	Path []string
	// Text is valid only during the visit. Values that are not strings are not decoded.
	Text   []byte
	IsText bool
}

// Scan visits the values of the group's first rows, a column at a time.
// It skips the leaves named "bytes", which hold images and sounds.
func (g Group) Scan(rows int64, visit func(Value)) (err error) {
	defer guard(&err)
	if rows < 1 {
		return nil
	}
	for i, c := range g.columns {
		if c.path[len(c.path)-1] == "bytes" {
			continue
		}
		reader := chunkReader{column: c, meta: &g.chunks[i].MetaData, row: -1, rows: rows, visit: visit}
		if err := reader.read(g.content); err != nil {
			return fmt.Errorf("in the column %.64q, %w", c.path[0], err)
		}
	}
	return nil
}
