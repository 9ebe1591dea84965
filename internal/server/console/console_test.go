package console_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/server/console"
)

const checkout = `tr[data-rule="checkout"]`

func TestFiles(t *testing.T) {
	mux := http.NewServeMux()
	console.Mount(mux)
	for target, want := range map[string]string{"/": "text/html", "/console/main.js": "text/javascript", "/console/base.css": "text/css"} {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		policy := w.Header().Get("Content-Security-Policy")
		if w.Code != http.StatusOK || !strings.HasPrefix(w.Header().Get("Content-Type"), want) ||
			!strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s: %d %v", target, w.Code, w.Header())
		}
	}
	for _, target := range []string{"/rules", "/console/", "/console/package.json"} {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		if w.Code != http.StatusNotFound {
			t.Errorf("%s: %d, want 404", target, w.Code)
		}
	}
}

func TestInBrowser(t *testing.T) {
	if testing.Short() {
		t.Skip("drives a browser")
	}
	browser := startBrowser(t)
	for name, story := range map[string]func(context.Context, *testing.T){
		"edit, see it take effect, roll back":         editAndRollBack,
		"traffic, with names as text":                 trafficAsText,
		"a thousand rules by keyboard and by address": thousandRules,
		"a rule's fields":                             ruleFields,
		"uncovered traffic":                           uncoveredTraffic,
		"every width":                                 everyWidth,
		"first rules in the editor":                   firstRules,
		"the editor and namespaces":                   editorAndNamespaces,
		"nothing typed is lost":                       nothingTypedIsLost,
		"an error goes with its cause":                errorGoesWithItsCause,
		"a draft across a restore":                    draftAcrossARestore,
		"two writers":                                 twoWriters,
		"a lost answer":                               lostAnswer,
		"timed changes among alerts":                  timedChangesAmongAlerts,
		"from the first rule to the last":             fromFirstRuleToLast,
		"why a customer is refused":                   whyRefused,
		"a rule's keys":                               keysOfARule,
		"a grant whose answer is lost":                lostGrant,
		"a small offender among 100,000":              smallOffender,
		"sign in and out":                             signInAndOut,
		"a revert across a change of leader":          revertAcrossAChangeOfLeader,
		"a restart without a quorum":                  restartWithoutAQuorum,
		"a node that hangs or goes":                   nodeThatHangsOrGoes,
		"a stand-in without a quorum":                 standInWithoutAQuorum,
		"a stand-in beside a leader":                  standInBesideALeader,
	} {
		t.Run(name, func(t *testing.T) { story(browser, t) })
	}
}
