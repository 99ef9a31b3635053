package html

import (
	"bytes"

	"golang.org/x/net/html/atom"
)

// Both limits keep the output linear in the input. A table is copied once for
// each table around it, and a spanning cell stands for many.
const (
	maxTableDepth  = 12
	maxSpanColumns = 64
)

// A table gathers its cells, since only at its end is it known to be data or layout.
type table struct {
	parent *writer
	cells  writer // every cell's Markdown, end to end
	rows   [][]cell
	// covered is, for each column, the row before which an earlier cell spans it.
	covered [maxSpanColumns]int

	inHead, hasHeader, hasHeading bool
	dataInFirstRow                bool
	column                        int  // of the open cell
	inHeader                      bool // the open cell is one
	layout                        bool // a grid cannot hold it
}

type cell struct{ start, end int }

func (m *markdown) table() *table {
	if len(m.tables) == 0 {
		return nil
	}
	return m.tables[len(m.tables)-1]
}

func (m *markdown) startTablePart(name atom.Atom, attrs *attributes) {
	t := m.table()
	if name == atom.Table {
		m.breakLines(2)
		if m.flat > 0 || len(m.tables) == maxTableDepth {
			m.flat++
		} else {
			m.tables = append(m.tables, &table{parent: m.writer, layout: is(attrs.role, "presentation") || is(attrs.role, "none")})
		}
		return
	}
	switch {
	case t == nil || m.flat > 0 || name == atom.Caption:
		m.breakLines(2)
	case name == atom.Thead || name == atom.Tbody || name == atom.Tfoot:
		t.inHead, t.covered = name == atom.Thead, [maxSpanColumns]int{}
	case name == atom.Tr:
		t.rows = append(t.rows, nil)
	case name == atom.Td || name == atom.Th:
		t.startCell(name == atom.Th || t.inHead, number(attrs.colspan, 1), number(attrs.rowspan, 1))
		m.writer = &t.cells
	}
}

func (m *markdown) endTablePart(name atom.Atom) {
	t := m.table()
	switch {
	case t == nil || m.flat > 0:
		if m.breakLines(2); name == atom.Table && m.flat > 0 {
			m.flat--
		}
	case name == atom.Table:
		m.tables = m.tables[:len(m.tables)-1]
		if outer := m.table(); outer != nil && len(t.cells.out) > 0 {
			outer.layout = true
		}
		t.write()
	case name == atom.Td || name == atom.Th:
		t.endCell()
		m.writer = t.parent
	}
}

func (t *table) startCell(header bool, colspan, rowspan int) {
	if len(t.rows) == 0 {
		t.rows = append(t.rows, nil)
	}
	index := len(t.rows) - 1
	row := t.rows[index]
	for len(row) < maxSpanColumns && t.covered[len(row)] > index {
		row = append(row, cell{})
	}
	t.column, t.inHeader = len(row), header
	row = append(row, cell{start: len(t.cells.out)})
	for len(row) < min(t.column+colspan, maxSpanColumns) {
		row = append(row, cell{})
	}
	for column := t.column; column < min(len(row), maxSpanColumns); column++ {
		t.covered[column] = index + rowspan
	}
	t.rows[index] = row
	t.cells = writer{out: t.cells.out, marks: t.cells.marks[:0]}
}

func (t *table) endCell() {
	t.cells.closeMarks(0)
	c := &t.rows[len(t.rows)-1][t.column]
	c.end = len(t.cells.out)
	if len(t.rows) == 1 {
		t.hasHeader = t.hasHeader || t.inHeader
		t.dataInFirstRow = t.dataInFirstRow || !t.inHeader && c.end > c.start
	}
}

func (t *table) write() {
	width := 0
	for _, row := range t.rows {
		width = max(width, len(row))
	}
	headed := t.hasHeader && !t.dataInFirstRow
	if t.layout || !headed && (width == 1 || t.hasHeading) || len(t.cells.out) == 0 {
		for _, row := range t.rows {
			for _, c := range row {
				t.parent.lines(t.cells.out[c.start:c.end])
			}
		}
		t.parent.breakLines(2)
		return
	}

	// Markdown insists on a header, as wide as the widest row.
	header, body := make([]cell, width), t.rows
	if headed {
		copy(header, body[0])
		body = body[1:]
	}
	grid := t.appendRow(make([]byte, 0, len(t.cells.out)+16*len(t.rows)), header)
	grid = append(append(grid, "\n|"...), bytes.Repeat([]byte(" --- |"), width)...)
	for _, row := range body {
		if len(row) > 0 {
			grid = t.appendRow(append(grid, '\n'), row)
		}
	}
	t.parent.lines(grid)
}

func (t *table) appendRow(grid []byte, row []cell) []byte {
	grid = append(grid, '|')
	for _, c := range row {
		separator := " "
		for line := range bytes.Lines(t.cells.out[c.start:c.end]) {
			if line = bytes.Trim(line, " \n"); len(line) == 0 {
				continue
			}
			if bytes.IndexByte(line, '|') >= 0 {
				line = bytes.ReplaceAll(line, []byte("|"), []byte(`\|`))
			}
			grid, separator = append(append(grid, separator...), line...), "<br>"
		}
		grid = append(grid, " |"...)
	}
	return grid
}
