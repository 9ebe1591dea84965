package console_test

import (
	"context"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/tokenserver"
)

const (
	adminToken  = "admin-0123456789abcdef"
	viewerToken = "viewer-0123456789abcdef"
	mailToken   = "mail-0123456789abcdefgh"
)

func signInAndOut(browser context.Context, t *testing.T) {
	n := startNode(t, tokenserver.Config{Tokens: "admin " + adminToken + " oncall; viewer:default " + viewerToken + "; admin:mail " + mailToken},
		"rules: [{resource: checkout, limit: 1/s}, {resource: secret-plan, limit: 1/s}]")
	p := openTab(browser, t, n.url)
	signIn := func(token string) {
		p.focused("#token-value")
		p.replace("#token-value", token)
		p.press(kb.Enter)
	}
	signIn("wrong")
	p.sees("#token-error", "did not accept")
	signIn(viewerToken)
	p.sees("#caller", "viewer")
	p.sees(checkout+" .switch:disabled", "")
	p.hides("#rules-add")
	p.click("#detail-actions a")
	p.sees("#key-usage", "0 of 1/s")
	p.hides("#key-usage button")

	p.click("#sign")
	signIn(adminToken)
	p.sees("#caller", "oncall")
	p.sees("#caller", "admin")
	p.click(checkout + " .switch")
	p.click("#review-apply")
	p.sees("#toast", "Revision 2")
	if author := n.current("default").Author; !strings.Contains(author, "oncall") {
		t.Errorf("author = %q, want the token's name", author)
	}
	p.click(`tr[data-rule="secret-plan"] .name`)
	p.click("#tab-editor")
	p.holds("#editor-text", "secret-plan")
	p.replace("#editor-text", "rules: [{resource: secret-plan, limit: 2/s}]")
	p.click("#sign")
	p.focused("#token-value")
	p.lacks("secret-plan")
	p.until(`sessionStorage.length === 0 && location.search === ""`)

	signIn(mailToken)
	p.holds("#namespace", "mail")
	p.click("#rules-add-first")
	p.press("send" + kb.Tab + "5/m" + kb.Enter)
	p.click("#review-apply")
	p.sees("#rules", "send")
}
