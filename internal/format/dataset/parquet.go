package dataset

import (
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/format/parquet"
)

// Bounds on the work of sampling one file.
const (
	mostGroups      = 20
	decodedBytes    = 32 << 20
	mostDecodedRows = 200_000
)

// readParquet takes the count from the footer, and samples row groups spread through the file.
func readParquet(content *io.SectionReader, size int) (estimate.Data, error) {
	file, err := parquet.Open(content)
	parts := make([]estimate.Data, min(len(file.Groups), mostGroups))
	for i := 0; err == nil && i < len(parts); i++ {
		group := file.Groups[(2*i+1)*len(file.Groups)/(2*len(parts))]
		// A row can be reached only by decoding those before it, so a large group is sampled from its start.
		share := min(1, decodedBytes/float64(len(parts))/float64(max(1, group.Bytes)))
		reach := min(group.Rows, int64(mostDecodedRows/len(parts)), int64(share*float64(group.Rows))+8)
		parts[i], err = sampleGroup(group, reach, int64(max(1, size/len(parts))))
	}
	if err != nil {
		return estimate.Data{}, fmt.Errorf("it is not a whole Parquet file: %w", err)
	}
	data := Join(parts)
	data.Rows = file.Rows
	return data, nil
}

// sampleGroup measures a uniform sample of a group's first rows.
func sampleGroup(group parquet.Group, reach, wanted int64) (estimate.Data, error) {
	rows, random := make([]row, reach), rand.New(rand.NewPCG(1, 2))
	for i := range reach {
		if random.Int64N(reach-i) < wanted {
			rows[i], wanted = row{}, wanted-1
		}
	}
	err := group.Scan(reach, func(v parquet.Value) {
		switch in := rows[v.Row]; {
		case in == nil:
		case v.IsText:
			in.column(v.Path[0]).add(v.Path[len(v.Path)-1], string(v.Text))
		default:
			in.column(v.Path[0]).numbers++
		}
	})
	data := estimate.Data{Rows: group.Rows}
	for _, in := range rows {
		if in != nil {
			data.Lengths = append(data.Lengths, rowLength(in))
		}
	}
	return withRoom(data), err
}
