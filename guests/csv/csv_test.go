package csv

import (
	"bytes"
	stdcsv "encoding/csv"
	"encoding/json"
	"maps"
	"path"
	"testing"

	"quarantine.example/quarantine/guests/corpustest"
	"quarantine.example/quarantine/guests/internal/guesttest"
)

func TestSavedFormsReadAlike(t *testing.T) {
	const want = `[{"name":"Doe, J","id":"007"},{"name":"Zoë","id":"1.50"}]`
	var cases []guesttest.Case
	for name, input := range map[string]string{
		"plain":               "name,id\n\"Doe, J\",007\nZoë,1.50\n",
		"no final newline":    "name,id\n\"Doe, J\",007\nZoë,1.50",
		"BOM and CRLF":        "\uFEFF\"name\",id\r\n\"Doe, J\",007\r\nZoë,1.50\r\n",
		"CR":                  "name,id\r\"Doe, J\",007\rZoë,1.50\r",
		"CR CR LF":            "name,id\r\r\n\"Doe, J\",007\r\r\nZoë,1.50\r\r\n",
		"semicolon":           "name;id\nDoe, J;007\nZoë;1.50\n",
		"tab":                 "name\tid\nDoe, J\t007\nZoë\t1.50\n",
		"pipe":                "name|id\nDoe, J|007\nZoë|1.50\n",
		"all quoted":          "\"name\";\"id\"\n\"Doe, J\";\"007\"\n\"Zoë\";\"1.50\"\n",
		"sep line":            "sep=:\r\nname:id\r\nDoe, J:007\r\nZoë:1.50\r\n",
		"fenced":              "```csv\nname,id\n\"Doe, J\",007\nZoë,1.50\n```\n",
		"blank rows":          "\n,\nname,id\n\n\"Doe, J\",007\n  \n,\nZoë,1.50\n,\n",
		"trailing separators": "name,id,,\n\"Doe, J\",007,,\nZoë,1.50,\n",
		"typed with spaces":   "name, id\n \"Doe, J\", 007\nZoë, 1.50\n",
	} {
		cases = append(cases, guesttest.Case{Name: name, Input: input, Want: want})
	}
	guesttest.Check(t, Run, cases)
}

func TestRun(t *testing.T) {
	guesttest.Check(t, Run, []guesttest.Case{
		{Name: "empty", Want: "[]"},
		{Name: "header alone", Input: "a,b\n", Want: "[]"},
		{Name: "one column", Input: "a\nx\ny;z\nw\n", Want: `[{"a":"x"},{"a":"y;z"},{"a":"w"}]`},
		{Name: "quotes and line breaks", Input: "a,b\n\"x\"\"\ny\", z \n", Want: `[{"a":"x\"\ny","b":" z "}]`},
		{Name: "inches", Input: "a,b\n5\" nail,\"x,y\"\n1,2\n", Want: `[{"a":"5\" nail","b":"x,y"},{"a":"1","b":"2"}]`},
		{Name: "decimal commas", Input: "a;b\n1,5;2,5\n", Want: `[{"a":"1,5","b":"2,5"}]`},
		{Name: "index column", Input: ",a\n0,x\n", Want: `[{"":"0","a":"x"}]`},
		{Name: "UTF-16", Input: "\xff\xfea\x00\n\x00\xe9\x00", Want: `[{"a":"é"}]`},
		{
			Name:  "no header",
			Input: "a,a\n1\n1,2,3\n",
			Args:  `{"header":"false"}`,
			Want:  `[["a","a"],["1"],["1","2","3"]]`,
		},
		{Name: "separator", Input: "a,b;c\n1,2;3\n", Args: `{"separator":";"}`, Want: `[{"a,b":"1,2","c":"3"}]`},
		{Name: "separator by name", Input: "a\tb\n1\t2\n", Args: `{"separator":"tab"}`, Want: `[{"a":"1","b":"2"}]`},
		{Name: "skip", Input: "Sales\n\na;b\n1;2\n", Args: `{"skip":"2"}`, Want: `[{"a":"1","b":"2"}]`},

		{Name: "two separators fit", Input: "a,b;c\n1,2;3\n", WantErr: "pass separator"},
		{Name: "title", Input: "Sales\n\na;b\n1;2\n", WantErr: "line 3, below a title, pass skip=2"},
		{Name: "padded title", Input: "Sales,,\n,,\na,b,c\n1,2,3\n", WantErr: "skip=2"},
		{Name: "title with a comma", Input: "Sales, 2026\na;b;c\n1;2;3\n", WantErr: "skip=1"},
		{Name: "comment", Input: "# exported\na,b\n1,2\n", WantErr: "skip=1"},
		{Name: "Markdown table", Input: "\n| a | b |\n|---|---|\n| 1 | 2 |\n", WantErr: "line 3 is the rule"},
		{Name: "short row", Input: "a,b\n1,2\n\nTotal\n", WantErr: "line 4 has 1 of the 2 fields"},
		{Name: "long row", Input: "sep=,\na,b\n1,2\n1,2,3\n", WantErr: "line 4 has a value in column 3"},
		{Name: "unnamed column", Input: "a,,c\n1,2,3\n", WantErr: "line 2 has a value in column 2"},
		{Name: "duplicate header", Input: "a,b,a\n1,2,3\n", WantErr: `line 1: columns 1 and 3 are both named "a"`},
		{Name: "unclosed quote", Input: "a,b\n1,\"x\n2,y\n", WantErr: "line 2 has a quoted value"},
		{Name: "unclosed quote after inches", Input: "a,b\n5\",\"x\n2,y\n", WantErr: "line 2 has a quoted value"},
		{Name: "not UTF-8", Input: "a\ncaf\xe9\n", WantErr: "line 2 is not UTF-8"},
		{Name: "UTF-16 with no mark", Input: "a\x00\n\x00", WantErr: "zero byte"},
		{Name: "bad separator", Input: "a", Args: `{"separator":"ab"}`, WantErr: `"separator" must be`},
		{Name: "skip past the end", Input: "a\n", Args: `{"skip":5}`, WantErr: "ends at line 1"},
	})
}

func TestCorpusLosesNoRow(t *testing.T) {
	for name, data := range corpustest.Read(t, "text/*.?sv") {
		out, err := Run(data, nil)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		var rows []map[string]string
		if err := json.Unmarshal(out, &rows); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		want := standardRows(t, name, data)
		if len(rows) != len(want) {
			t.Fatalf("%s: got %d rows, want %d", name, len(rows), len(want))
		}
		for i, row := range rows {
			if !maps.Equal(row, want[i]) {
				t.Fatalf("%s: row %d is %q, want %q", name, i+1, row, want[i])
			}
		}
	}
}

// standardRows reads a table with the standard library. A count of lines would miss that a value can span two.
func standardRows(t *testing.T, name string, data []byte) []map[string]string {
	t.Helper()
	reader := stdcsv.NewReader(bytes.NewReader(data))
	if path.Ext(name) == ".tsv" {
		reader.Comma = '\t'
	}
	records, err := reader.ReadAll()
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	var rows []map[string]string
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, column := range records[0] {
			row[column] = record[i]
		}
		rows = append(rows, row)
	}
	return rows
}
