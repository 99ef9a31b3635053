package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/service"
)

// ruleText names the rule that a grant waives, with its private source or its parameter.
func ruleText(g clearance.Grant) string {
	if g.Rule == clearance.RuleURL || g.Subject == "" {
		return string(g.Rule)
	}
	return string(g.Rule) + " (" + g.Subject + ")"
}

func newGrantsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "grants",
		Short:   "List the standing grants",
		Example: "  quarantine approvals grants",
		Args:    cobra.NoArgs,
	}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = withService(func(ctx context.Context, c *service.Client, _ []string) error {
		grants, err := service.Grants.Call(ctx, c, service.None{})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(grants...)
		}
		heading := "GRANT\tRULE\tSERVER\tTOOL\tCONTEXT\tGIVEN\tDESTINATION"
		return printTable(grants, "There are no standing grants.", heading, func(g host.StandingGrant) []string {
			return []string{
				g.ID,
				ruleText(g.Grant),
				cmp.Or(g.Server, "any"),
				cmp.Or(g.Tool, "any"),
				cmp.Or(g.Context, g.Qualify("any")),
				localTime(g.Created),
				framing.DescribeDestination(g.Grant),
			}
		})
	})
	return cmd
}

func newKeepCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "keep",
		Short:   `Choose what to allow for good, of all that your "server" answers let through; needs a terminal`,
		Example: "  quarantine approvals keep",
		Args:    cobra.NoArgs,
		RunE:    withService(keepGrants),
	}
}

// A keepRow is the grants for one tool at one destination.
type keepRow struct {
	number int
	grants []clearance.Grant
}

func (r keepRow) cells() []string {
	var rules []string
	for _, g := range r.grants {
		rules = append(rules, ruleText(g))
	}
	g := r.grants[0]
	return []string{
		strconv.Itoa(r.number), g.Qualify(g.Server), g.Tool, framing.DescribeDestination(g), strings.Join(rules, ", "),
	}
}

func keepRows(sorted []clearance.Grant) (rows []keepRow) {
	var last clearance.Grant
	for _, g := range sorted {
		if g.Account != last.Account || g.Server != last.Server || g.Tool != last.Tool || g.To != last.To {
			rows = append(rows, keepRow{number: len(rows) + 1})
		}
		rows[len(rows)-1].grants = append(rows[len(rows)-1].grants, g)
		last = g
	}
	return rows
}

func keepGrants(ctx context.Context, c *service.Client, _ []string) error {
	if err := requireTerminal("giving grants"); err != nil {
		return err
	}
	keepable, err := service.Keepable.Call(ctx, c, service.None{})
	if err != nil {
		return err
	}
	rows := keepRows(keepable)
	err = printTable(rows, "There is nothing new to keep.", "ROW\tSERVER\tTOOL\tDESTINATION\tRULES", keepRow.cells)
	if err != nil || len(rows) == 0 {
		return err
	}
	chosen, err := askRows(len(rows))
	if err != nil || chosen == nil {
		return done(err, "Nothing has changed.")
	}
	var keep []clearance.Grant
	for _, number := range chosen {
		keep = append(keep, rows[number-1].grants...)
	}
	_, err = service.Keep.Call(ctx, c, keep)
	return done(err, "Kept "+plural(len(chosen), "row")+`. "quarantine approvals grants" lists them, to withdraw any.`)
}

func askRows(count int) ([]int, error) {
	for {
		line, err := askLine("Allow which rows always? Give numbers like 1,3-5, or all; Enter keeps none:")
		if err != nil {
			return nil, err
		}
		if chosen, ok := parseRows(line, count); ok {
			return chosen, nil
		}
		fmt.Printf("The rows are 1 to %d.\n", count)
	}
}

// parseRows returns the numbers that a person chose, in order.
func parseRows(line string, count int) (chosen []int, ok bool) {
	switch strings.ToLower(line) {
	case "", "none", "no", "n":
		return nil, true
	case "all", "yes":
		line = "1-" + strconv.Itoa(count)
	}
	for part := range strings.FieldsSeq(strings.ReplaceAll(line, ",", " ")) {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(to)
		if first < 1 || last < first || last > count {
			return nil, false
		}
		for number := first; number <= last; number++ {
			chosen = append(chosen, number)
		}
	}
	slices.Sort(chosen)
	return slices.Compact(chosen), true
}
