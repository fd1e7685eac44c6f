package parquet

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"testing"

	writer "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"pgregory.net/rapid"
)

type record struct {
	Plain    string   `parquet:"a,plain"`
	Optional *string  `parquet:"b,optional,dict"`
	List     []string `parquet:"c,list"`
	Delta    string   `parquet:"d,delta"`
	Numbers  []int32  `parquet:"e"`
}

func scan(content []byte, rows int64) (values []string, err error) {
	file, err := Open(io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
	for i := 0; err == nil && i < len(file.Groups); i++ {
		err = file.Groups[i].Scan(rows, func(v Value) { values = append(values, fmt.Sprint(v.Row, v.Path[0], string(v.Text))) })
	}
	slices.Sort(values)
	return values, err
}

func TestReadsWhatParquetGoWrites(t *testing.T) {
	codecs := []compress.Codec{&writer.Uncompressed, &writer.Snappy, &writer.Gzip, &writer.Zstd, &writer.Brotli, &writer.Lz4Raw}
	rapid.Check(t, func(t *rapid.T) {
		records, rows := rapid.SliceOfN(rapid.Make[record](), 1, 30).Draw(t, "records"), rapid.IntRange(1, 30).Draw(t, "rows")
		var content bytes.Buffer
		w := writer.NewGenericWriter[record](&content, writer.Compression(codecs[rapid.IntRange(0, len(codecs)-1).Draw(t, "codec")]),
			writer.DataPageVersion(rapid.IntRange(1, 2).Draw(t, "version")), writer.PageBufferSize(256))
		var want []string
		for i, r := range records {
			if _, err := w.Write([]record{r}); err != nil {
				t.Fatal(err)
			}
			columns := map[string][]string{"a": {r.Plain}, "c": r.List, "d": {r.Delta}, "e": make([]string, len(r.Numbers))}
			if r.Optional != nil {
				columns["b"] = []string{*r.Optional}
			}
			for name, texts := range columns {
				for j := 0; i < rows && j < len(texts); j++ {
					want = append(want, fmt.Sprint(i, name, texts[j]))
				}
			}
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		slices.Sort(want)
		if got, err := scan(content.Bytes(), int64(rows)); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q, %v; want %q", got, err, want)
		}
	})
}

func FuzzScan(f *testing.F) {
	for version := 1; version <= 2; version++ {
		var content bytes.Buffer
		if err := writer.Write(&content, []record{{"a", new("b"), []string{"c", "c"}, "d", []int32{1}}}, writer.DataPageVersion(version)); err != nil {
			f.Fatal(err)
		}
		f.Add(content.Bytes())
	}
	f.Fuzz(func(_ *testing.T, content []byte) { _, _ = scan(content, 10) })
}
