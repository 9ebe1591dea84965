package main

import (
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"strconv"

	"github.com/sluice/sluice/admin"
)

// export writes what each customer has used this month. It holds one page at a
// time, so a million customers need no more memory than ten thousand.
func export(ctx context.Context, client *admin.Client, out, progress io.Writer) error {
	file := csv.NewWriter(out)
	rows := [][]string{{"customer", "records", "limit"}}
	done := 0
	for page, err := range client.KeyPages(ctx, admin.KeyQuery{Namespace: namespace, Rule: "records-month"}) {
		if err != nil {
			return fmt.Errorf("after %d customers: %w", done, err)
		}
		for _, u := range page.Keys {
			rows = append(rows, []string{u.Key, strconv.FormatInt(u.Used, 10), strconv.FormatFloat(u.Limit, 'f', -1, 64)})
		}
		if err := file.WriteAll(rows); err != nil {
			return err
		}
		rows = rows[:0]
		done += len(page.Keys)
		fmt.Fprintf(progress, "\r%d of %d customers", done, page.Total)
	}
	fmt.Fprintln(progress)
	return nil
}
