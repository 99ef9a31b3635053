package html

import (
	"slices"
	"strings"

	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"golang.org/x/net/html"
)

// A table whose grid has more places than this for each real cell becomes plain blocks, to keep the output linear.
const maxPlacesPerCell = 16

func addCell(row, cell *html.Node) *html.Node {
	return addElement(row, cell.Data, "colspan", attribute(cell, "colspan"), "rowspan", attribute(cell, "rowspan"))
}

// renderTable hands the converter a plain grid of one-line cells. Given the page's own table, it would move any row
// with a th to the top, misplace spanning cells, and run the cells together if one held a list.
func renderTable(ctx converter.Context, table *html.Node) string {
	if is(table, "role", "presentation") || is(table, "role", "none") || containsTag(table, tableTag, codeBlockTag) {
		return renderChildren(ctx, table)
	}
	grid, width := layOut(table)
	headed := width > 0 && slices.ContainsFunc(grid[0], isHeaderCell) && !slices.ContainsFunc(grid[0], isDataCell)
	if width == 0 || !headed && (width == 1 || containsTag(table, "h1", "h2", "h3", "h4", "h5", "h6")) {
		return renderChildren(ctx, table)
	}

	out := &html.Node{Type: html.DocumentNode}
	for child := range table.ChildNodes() {
		if child.Data == "div" { // a caption
			addVerbatim(addElement(out, "div"), renderEscaped(ctx, child))
		}
	}
	plain := addElement(out, "table")
	for i, cells := range grid {
		row := addElement(plain, "tr")
		tag := "td"
		if i == 0 && headed {
			tag = "th"
		}
		for _, cell := range cells {
			addVerbatim(addElement(row, tag), renderCell(ctx, cell))
		}
	}
	return renderChildren(ctx, out)
}

// layOut returns table's cells by row and column, with nil in the other places that a cell spans.
// The width is 0 if there are no cells, or too many places.
func layOut(table *html.Node) (grid [][]*html.Node, width int) {
	rows := dom.FindAllNodes(table, func(n *html.Node) bool { return isTag(n, "tr") })
	cells := dom.FindAllNodes(table, func(n *html.Node) bool { return isTag(n, "td", "th") })
	maxWidth := maxPlacesPerCell * len(cells) / max(len(rows), 1)
	freeFrom := map[int]int{} // for each column, the first row that no cell above spans
	for y, row := range rows {
		if y > 0 && row.Parent != rows[y-1].Parent { // a span ends with its group of rows
			clear(freeFrom)
		}
		var places []*html.Node
		for cell := range row.ChildNodes() {
			if !isTag(cell, "td", "th") {
				continue
			}
			for freeFrom[len(places)] > y {
				places = append(places, nil)
			}
			x := len(places)
			colspan := max(number(cell, "colspan", 1), 1)
			rowspan := number(cell, "rowspan", 1)
			if x >= maxWidth {
				return nil, 0
			}
			if rowspan == 0 {
				rowspan = len(rows)
			}
			places = append(places, cell)
			if cell.NextSibling != nil || rowspan > 1 { // a footer often spans far more columns than there are
				places = append(places, make([]*html.Node, min(colspan, maxWidth-x)-1)...)
			}
			for column := x; column < len(places); column++ {
				freeFrom[column] = y + rowspan
			}
		}
		grid = append(grid, places)
		width = max(width, len(places))
	}
	return grid, width
}

func isHeaderCell(cell *html.Node) bool {
	return cell != nil && (cell.Data == "th" || cell.Parent.Parent.Data == "thead")
}

func isDataCell(cell *html.Node) bool {
	return cell != nil && cell.FirstChild != nil && !isHeaderCell(cell)
}

func renderCell(ctx converter.Context, cell *html.Node) string {
	if cell == nil {
		return ""
	}
	var lines []string
	for line := range strings.Lines(renderEscaped(ctx, cell)) {
		if trimmed := strings.TrimSpace(line); trimmed != "" {
			lines = append(lines, strings.ReplaceAll(trimmed, "|", `\|`))
		}
	}
	return strings.Join(lines, "<br>")
}

// renderEscaped renders n's children, and turns the converter's markers into backslashes where they are needed.
func renderEscaped(ctx converter.Context, n *html.Node) string {
	return string(ctx.UnEscapeContent([]byte(renderChildren(ctx, n))))
}

func isTag(n *html.Node, tags ...string) bool {
	return n != nil && n.Type == html.ElementNode && slices.Contains(tags, n.Data)
}

func containsTag(n *html.Node, tags ...string) bool {
	return dom.ContainsNode(n, func(inner *html.Node) bool { return isTag(inner, tags...) })
}
