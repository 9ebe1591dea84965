package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/rules"
)

func TestChangeAndTakeBack(t *testing.T) {
	t.Parallel()
	n := serve(t, "")
	n.call("rules", "get").fails(0, "has no rules")
	n.call("rules", "push", file(t, "r.yaml", shop), "--if-revision", "0", "--author", "oncall", "-m", "first").prints("+ rule checkout", "now at revision 1")
	saved := n.call("rules", "get").prints("# revision 1")
	spawn(t, saved, "rules", "push", "-", "-s", n.address).wait().prints("Unchanged")

	raised := file(t, "r.yaml", strings.Replace(saved, "2/h", "5/h", 1))
	n.call("rules", "diff", raised).prints("~ rule checkout", "limit: 2/h -> 5/h")
	n.call("rules", "diff", raised, "--exit-code").fails(exitNo)
	local, dry := decode[admin.Diff](n.call("rules", "diff", raised, "--json")), decode[admin.Result](n.call("rules", "push", raised, "--dry-run", "--json"))
	if !reflect.DeepEqual(local.Differences, dry.Differences) {
		t.Errorf("diff says %+v, and a dry run %+v", local.Differences, dry.Differences)
	}
	n.call("rules", "push", raised, "--if-revision", "7").fails(exitFailure, "revision 1, not 7")
	n.call("rules", "push", file(t, "r.yaml", "")).fails(exitFailure, "empty")
	n.call("rules", "push", file(t, "r.yaml", "rules: []")).fails(exitFailure, "--allow-empty")
	n.call("rules", "push", file(t, "r.yaml", "rules: [{resource: a, limit: lots}]")).fails(exitFailure, "r.yaml:1", "limit")

	n.call("rules", "push", raised).prints("now at revision 2") // so none of the above made one
	n.call("rules", "diff").prints("from revision 1 to revision 2", "2/h -> 5/h")
	n.call("rules", "rollback").prints("5/h -> 2/h", "revision 3")
	n.call("rules", "delete", "login").prints("- rule login")
	n.call("rules", "delete", "login").fails(exitFailure, "login")
	n.call("rules", "push", file(t, "r.yaml", "rules: []"), "--allow-empty").prints("- rule checkout")
	n.call("rules", "rollback", "2").prints("revision 6")
	n.call("rules", "diff", raised, "--exit-code").prints("no changes")
	n.call("rules", "get", "--revision", "1").prints("2/h")
	n.call("rules", "history").prints("oncall", "first", "rollback to 2")

	n.call("rules", "set", "checkout", "limit=9/h", "--revert-after", "1h").prints("will be reverted at")
	n.call("status").prints("Revision 7 (checkout) will be reverted at")
	n.call("rules", "set", "checkout", "limit=8/h", "--revert-after", "100ms").prints()
	eventually(t, "the second revert", func() bool { return strings.Contains(n.call("rules", "get").prints(), "9/h") })
	n.call("rules", "set", "checkout", "limit=7/h", "--revert-after", "1h", "--reason", "incident").prints("revision 10")
	n.call("rules", "pending").prints("checkout", "incident")
	n.call("rules", "revert", "10").prints("7/h -> 9/h")
	n.call("rules", "keep", "7", "--revert-after", "2h").prints("revision 12", "will be reverted at")
	n.call("rules", "keep", "7").fails(exitFailure, "no revert of revision 7")
	n.call("rules", "set", "checkout", "limit=6/h").prints("No longer due to be reverted: checkout")
	n.call("rules", "pending").prints("No revert is pending")
}

func TestSetKeepsWhatItDoesNotName(t *testing.T) {
	t.Parallel()
	n := serve(t, "rules: [{name: login, resource: login, per: user, limit: 1/h, shadow: true, flow_id: 9007199254740993}]")
	n.call("rules", "set", "login", "overrides.a.b@example.com=5/h", "shadow=").prints("~ rule login")
	n.call("rules", "set", "site", "pattern=[a-z]{1,3}", "per=user,region", "match.plan=007", "limit=10", "mode=concurrency").prints("+ rule site")
	want, err := rules.Parse([]byte(`rules:
  - {name: login, resource: login, per: user, limit: 1/h, flow_id: 9007199254740993, overrides: {a.b@example.com: 5/h}}
  - {name: site, pattern: "[a-z]{1,3}", per: [user, region], match: {plan: "007"}, limit: 10, mode: concurrency}`))
	check(t, err)
	if changes, err := rules.Diff(want, decode[*rules.Set](n.call("rules", "get", "--json"))); err != nil || len(changes) > 0 {
		t.Errorf("%v %v", changes, err)
	}
	n.call("rules", "set", "logn", "limit=1/s").fails(exitFailure, "logn", "a new rule needs")
	n.call("rules", "set", "login", "limt=1/s").fails(exitFailure, "limt", "limit")
	n.call("rules", "set", "login", "shadwo=").fails(exitFailure, "shadwo")
	n.call("rules", "set", "login", "limit=1/s", "--if-revision", "1").fails(exitFailure, "not 1")

	var editors []*process
	for i := range 6 {
		editors = append(editors, spawn(t, "", "rules", "set", "login", fmt.Sprintf("overrides.user%d=2/h", i), "-s", n.address))
	}
	for _, editor := range editors {
		editor.wait().prints()
	}
	if got := decode[*rules.Set](n.call("rules", "get", "--json")).Rules[0].Overrides; len(got) != 7 {
		t.Errorf("edits made at once were lost: %v", got)
	}
}

func TestSetMeansWhatARuleFileWould(t *testing.T) {
	t.Parallel()
	n := serve(t, "rules: [{name: api, resource: api, per: user, limit: 1/h, tiers: {label: plan, limits: {pro: 5/h, old: 2/h}}}]")
	n.call("rules", "set", "api", "description=case #12: too slow", "tiers.limits.pro=9/h", "tiers.limits.old=",
		"match.method=POST,PUT", "match.agent=[007, 'a,b']", "match.path={pattern: '/v[0-9]{1,2}'}",
		"except.build=[1.10, 010]", "except.host={pattern: test-.*}").prints("~ rule api")
	want, err := rules.Parse([]byte(`rules:
  - name: api
    description: "case #12: too slow"
    resource: api
    per: user
    limit: 1/h
    tiers: {label: plan, limits: {pro: 9/h}}
    match: {method: [POST, PUT], agent: [007, 'a,b'], path: {pattern: '/v[0-9]{1,2}'}}
    except: {build: [1.10, 010], host: {pattern: test-.*}}`))
	check(t, err)
	if changes, err := rules.Diff(want, decode[*rules.Set](n.call("rules", "get", "--json"))); err != nil || len(changes) > 0 {
		t.Errorf("%v %v", changes, err)
	}
}

func TestWatchFollowsAConfigMap(t *testing.T) {
	t.Parallel()
	// The kubelet writes a new directory and swaps the link ..data to it.
	mount := t.TempDir()
	publish := func(content string) {
		check(t, os.Symlink(filepath.Dir(file(t, "rules.yaml", content)), filepath.Join(mount, "..data_tmp")))
		check(t, os.Rename(filepath.Join(mount, "..data_tmp"), filepath.Join(mount, "..data")))
	}
	publish(shop)
	check(t, os.Symlink("..data/rules.yaml", filepath.Join(mount, "rules.yaml")))

	n := newNodes(t, 1)[0]
	watch := spawn(t, "", "rules", "push", "--watch", "--interval", "10ms", mount, "-s", n.address)
	await(t, &watch.stderr, "Is a node running there?")
	n.start()
	await(t, &watch.stdout, "revision 1")

	publish("rules: [{resource: checkout, limit: lots}]")
	await(t, &watch.stderr, "lots")
	publish("rules: []")
	await(t, &watch.stderr, "--allow-empty")
	publish(strings.Replace(shop, "2/h", "3/h", 1))
	await(t, &watch.stdout, "revision 2")
	watch.stop().prints("2/h -> 3/h")
	if got := watch.stderr.String(); strings.Count(got, "--allow-empty") != 1 {
		t.Errorf("it repeats itself:\n%s", got)
	}
}

func TestAcquire(t *testing.T) {
	t.Parallel()
	n := serve(t, shop+"  - {resource: sms, limit: 1/m, mode: throttling, max_wait: 1h}\n")
	n.call("acquire", "checkout", "--count", "2").prints("admitted: rule checkout")
	n.call("acquire", "checkout").fails(exitNo, "refused: limit")
	n.call("acquire", "login", "user=a,b=c").prints("admitted")
	n.call("acquire", "login", "user=a,b=c").fails(exitNo)
	n.call("acquire", "login", "user=a").prints("admitted")
	n.call("acquire", "checkout", "-n", "other").fails(exitFailure, "never had rules")
	n.call("acquire", "other").prints("no rule matches")

	n.call("acquire", "sms").prints("admitted")
	if d := decode[decision](n.call("acquire", "sms", "--no-wait", "--json")); !d.Allowed || d.WaitMs < 1000 || d.Source != "cluster" {
		t.Errorf("the second paced request: %+v", d)
	}
	queued := spawn(t, "", "acquire", "sms", "-s", n.address)
	await(t, &queued.stdout, "wait")
	queued.stop().fails(exitFailure, "interrupted")
}

func TestVariablesStandForFlags(t *testing.T) {
	n := serve(t, "namespace: shop\n"+shop)
	t.Setenv("SLUICE_SERVER", newNodes(t, 1)[0].address+", "+n.address)
	t.Setenv("SLUICE_NAMESPACE", "shop")
	t.Setenv("SLUICE_JSON", "true")
	t.Setenv("SLUICE_TIMEOUT", "")        // as unset
	t.Setenv("SLUICE_HOLD", "not a time") // of another command
	if d := decode[decision](sluice(t, "acquire", "checkout")); d.Rule != "checkout" {
		t.Errorf("got %+v", d)
	}
}
