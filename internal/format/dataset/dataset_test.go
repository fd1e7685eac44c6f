package dataset

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"pgregory.net/rapid"

	"github.com/croft/croft/internal/core/estimate"
)

func read(content, extension string) (estimate.Data, error) {
	data, err := Read(io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))), extension, 1)
	slices.Sort(data.Lengths)
	return data, err
}

func parquetOf[T any](t testing.TB, rows ...T) string {
	t.Helper()
	var file bytes.Buffer
	if err := parquet.Write(&file, rows, parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(1)); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

type textRow struct {
	Text string `parquet:"text"`
}

func TestEveryFileTypeGivesTheSameRows(t *testing.T) {
	for _, file := range [][2]string{
		{".jsonl", "\ufeff{\"text\": \"one two\", \"id\": \"x\"}\r\n\n  \n{broken\n{\"text\": \"one, two three\"}"},
		{".json", `[{"text": "one two"},` + "\n" + ` {"text": "one, two three"}]`},
		{".json", `{"text": "one two"}` + "\n" + `{"text": "one, two three"}`},
		{".csv", "Title,\nid,text\n1,one two\n\n,\n2,\"one, two three\"\n"},
		{".csv", "\ufeffText;id\r\none two;1\r\none, two three;2"},
		{".txt", "one two\r\n\r\none, two three\r\n"},
		{".parquet", parquetOf(t, textRow{"one two"}, textRow{"one, two three"})},
	} {
		if data, err := read(file[1], file[0]); err != nil || data.Rows != 2 || !slices.Equal(data.Lengths, []int{3, 5}) || data.Longest != 5 {
			t.Errorf("%s %.60q: %+v, %v", file[0], file[1], data, err)
		}
	}
}

func TestLayouts(t *testing.T) {
	const chat = `[{"role": "user", "content": "a b"}, {"role": "assistant", "content": "c"}]`
	for text, want := range map[string]int{
		`{"instruction": "a b", "input": null, "output": "c", "text": "a b c again"}`: 3 + wrapperTokens,
		`{"messages": ` + chat + `, "id": "unused words"}`:                            4 + 2*turnTokens,
		`{"conversations": [{"from": "human", "value": "a b"}]}`:                      3 + turnTokens,
		`{"prompt": "a", "chosen": "b", "rejected": "b c d"}`:                         4 + wrapperTokens,
		`{"prompt": "a b", "chosen": ` + chat + `, "rejected": []}`:                   3 + 2*turnTokens,
		`{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}`:                               3,
		`{"q": "a b", "a": "c"}`:                                                      3 + wrapperTokens,
		`{"text": "` + strings.Repeat(" word", 100_000) + `"}`:                        100_001,
	} {
		if data, err := read(text, ".jsonl"); err != nil || data.Longest != want {
			t.Errorf("%.80s: %d tokens, %v; want %d", text, data.Longest, err, want)
		}
	}
	type turn struct {
		Role    string `parquet:"role"`
		Content string `parquet:"content"`
	}
	type chatRow struct {
		Messages []turn `parquet:"messages,list"`
	}
	if data, err := read(parquetOf(t, chatRow{[]turn{{"user", "a b"}, {"assistant", "c"}}}), ".parquet"); err != nil || data.Longest != 4+2*turnTokens {
		t.Errorf("a chat in Parquet: %+v, %v", data, err)
	}
}

func TestSampleOfASortedFileIsFair(t *testing.T) {
	const rows = 40_000
	var file strings.Builder
	for i := range rows {
		fmt.Fprintln(&file, "a"+strings.Repeat(" a", i*20/rows))
	}
	fmt.Fprintln(&file, "a"+strings.Repeat(" a", 99))
	data, err := read(file.String(), ".txt")
	mean := 0.0
	for _, n := range data.Lengths {
		mean += float64(n) / float64(len(data.Lengths))
	}
	if err != nil || data.Rows != rows+1 || math.Abs(mean/11.5-1) > 0.04 || data.Longest != 101 {
		t.Errorf("%d rows, mean %v, longest %d, %v", data.Rows, mean, data.Longest, err)
	}
}

func TestLinesAreCountedAcrossBuffers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var file strings.Builder
		var want int64
		for range rapid.IntRange(0, 5).Draw(t, "lines") {
			word := rapid.SampledFrom([]string{"", "x"}).Draw(t, "word")
			file.WriteString(strings.Repeat(" ", rapid.SampledFrom([]int{0, 1, 128<<10 - 1, 256<<10 - 1}).Draw(t, "spaces")) + word + "\n")
			want += int64(len(word))
		}
		content := io.NewSectionReader(strings.NewReader(file.String()), 0, int64(file.Len()))
		data, err := newSampler(4, sampleBytes).lines(content, func(row []byte) (int, bool) { return 1, string(row) == "x" })
		if err != nil || data.Rows != want {
			t.Fatalf("%d rows, %v; want %d", data.Rows, err, want)
		}
	})
}

func TestJoinWeighsByRows(t *testing.T) {
	all := Join([]estimate.Data{{Rows: 3, Lengths: []int{1}, Longest: 1}, {Rows: 1, Lengths: []int{9, 9, 9}, Longest: 9}, {Rows: 5}})
	if all.Rows != 9 || all.Longest != 9 || !slices.Equal(all.Lengths, []int{1, 1, 1, 9}) {
		t.Errorf("%+v", all)
	}
}

func TestUnreadable(t *testing.T) {
	for _, c := range [][3]string{
		{".jsonl", "", "no rows"}, {".jsonl", "not json\n", "not JSON"}, {".txt", "a\rb\r", "carriage return"}, {".csv", "Title\na,b\n", "line 2 has 2 cells"},
		{".jsonl", "\n", "no rows"}, {".json", `[{"text": "a"}, {"te`, "broken after row 1"}, {".csv", "text\n", "no rows"},
		{".jsonl", "\xff\xfe{\x00", "UTF-8"}, {".jsonl", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
		{".parquet", "PAR1", "not a whole Parquet"}, {".parquet", "PAR1abcd\x04\x00\x00\x00PAR1", "not a whole Parquet"}, {".xlsx", "PK", "croft reads"},
	} {
		if _, err := read(c[1], c[0]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: %v, want %q", c[1], err, c[2])
		}
	}
}

func FuzzRead(f *testing.F) {
	extensions := []string{".jsonl", ".json", ".csv", ".txt", ".parquet"}
	for i, content := range []string{`{"chosen": [{"role": "user"}], "rejected": 1}`, `[{"text": "a"}, "b"]`, "a,b\n\"1\n\",2", "a\n", parquetOf(f, textRow{"a"})} {
		f.Add(content, uint8(i))
	}
	f.Fuzz(func(t *testing.T, content string, kind uint8) {
		if data, err := read(content, extensions[int(kind)%len(extensions)]); err == nil && data.Rows < 1 {
			t.Fatalf("%+v", data)
		}
	})
}

// The file is pyarrow's, with three rows of a null input, the instruction "a b" and the output "c".
func TestParquetWithAColumnOfNulls(t *testing.T) {
	if data, err := ReadFile("testdata/nulls.parquet", 1); err != nil || data.Rows != 3 || data.Longest != 3+wrapperTokens {
		t.Errorf("%+v, %v", data, err)
	}
}
