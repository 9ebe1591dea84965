package keycsv_test

import (
	"encoding/csv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/internal/keycsv"
)

func line(t *testing.T, u admin.Usage) string {
	t.Helper()
	var out strings.Builder
	if err := keycsv.Write(&out, []admin.Usage{u}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestALineHasEveryColumn(t *testing.T) {
	berlin := time.FixedZone("CET", 3600)
	got := line(t, admin.Usage{
		Rule: "tokens", Key: "acme", Limit: 5e12, Window: "month", Used: 7, Remaining: 3,
		ResetsAt: time.Date(2030, 2, 1, 0, 0, 0, 0, berlin),
	})
	if want := "acme,tokens,5000000000000,month,7,3,2030-01-31T23:00:00Z,\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if strings.Count(got, ",") != strings.Count(keycsv.Header, ",") {
		t.Errorf("the header %q has other columns", keycsv.Header)
	}
}

func TestKeysStayText(t *testing.T) {
	for key, cell := range map[string]string{
		"alice": "alice", "1234": "1234", "a-b=c": "a-b=c", "预": "预", `a,"b"`: `a,"b"`, "a\nb": "a\nb", "a;=1+1": "a;=1+1",
		"=1+1": "'=1+1", "+4930": "'+4930", "-2": "'-2", "@SUM(A1)": "'@SUM(A1)", "＝1": "'＝1",
		"\t=1": "'\t=1", " =1": "' =1", "\ufeff=1": "'\ufeff=1", "'a": "''a",
	} {
		written := line(t, admin.Usage{Key: key, Rule: "r"})
		row, err := csv.NewReader(strings.NewReader(written)).Read()
		if err != nil || row[0] != cell || strings.TrimPrefix(row[0], "'") != key {
			t.Errorf("key %q: read %q, %v, want the cell %q", key, row, err, cell)
		}
		if strings.Contains(key, ";") && !strings.HasPrefix(written, `"`) {
			t.Errorf("key %q would be split at its semicolon: %s", key, written)
		}
	}
}
