rule_files: [alerts.yaml]
evaluation_interval: 15s

tests:
  - name: an election is quiet, and so is one cut-off node, but a lost quorum is not
    interval: 15s
    input_series:
      - {series: 'sluice_node_has_leader{job="sluice", instance="a"}', values: 1 0 1 0 0 0 0 0 0 0 0 0}
      - {series: 'sluice_node_has_leader{job="sluice", instance="b"}', values: 1 0 1 1 1 1 1 1 0 0 0 0}
    alert_rule_test:
      - {eval_time: 15s, alertname: SluiceNoLeader}
      - {eval_time: 105s, alertname: SluiceNoLeader}
      - eval_time: 150s
        alertname: SluiceNoLeader
        exp_alerts:
          - exp_labels: {job: sluice, severity: critical}
            exp_annotations:
              summary: No node of sluice knows of a leader.
              action: Clients are in fallback and rules cannot be changed. Bring back a majority of the voters.

  - name: fallback is seen by the leader, or by applications that it has forgotten
    interval: 15s
    input_series:
      - {series: 'sluice_fleet_clients_in_fallback{job="sluice", sluice_namespace="shop"}', values: 1x5 0x10}
      - {series: 'sluice_client_fallback{job="web", instance="a"}', values: 0x5 1x10}
      - {series: 'sluice_client_fallback{job="web", instance="b"}', values: 0x5 1x10}
    alert_rule_test:
      - {eval_time: 45s, alertname: SluiceClientsInFallback}
      - eval_time: 1m
        alertname: SluiceClientsInFallback
        exp_alerts:
          - exp_labels: {job: sluice, sluice_namespace: shop, severity: warning}
            exp_annotations:
              summary: "Clients in fallback, by the metrics of sluice: 1."
              action: They decide without the leader. Check the network between them and the nodes.
      - eval_time: 3m
        alertname: SluiceClientsInFallback
        exp_alerts:
          - exp_labels: {job: web, severity: warning}
            exp_annotations:
              summary: "Clients in fallback, by the metrics of web: 2."
              action: They decide without the leader. Check the network between them and the nodes.

  - name: a push is quiet, and a client that stays behind is not
    interval: 15s
    input_series:
      - {series: 'sluice_fleet_clients_lagging{job="sluice", sluice_namespace="shop"}', values: 0 40 0 0 0 0 3x8}
    alert_rule_test:
      - {eval_time: 15s, alertname: SluiceRevisionLag}
      - eval_time: 3m
        alertname: SluiceRevisionLag
        exp_alerts:
          - exp_labels: {job: sluice, sluice_namespace: shop, severity: warning}
            exp_annotations:
              summary: "Clients of shop that enforce old rules: 3."
              action: The console and `sluice status` name them.

  - name: refusing much is noticed across a change of leader; a small part or a trickle is not
    interval: 15s
    input_series:
      - {series: 'sluice_fleet_admitted_total{job="sluice", instance="a", sluice_namespace="shop", rule="checkout"}', values: 0+1500x12 stale}
      - {series: 'sluice_fleet_refused_total{job="sluice", instance="a", sluice_namespace="shop", rule="checkout"}', values: 0+1500x12 stale}
      - {series: 'sluice_fleet_admitted_total{job="sluice", instance="b", sluice_namespace="shop", rule="checkout"}', values: _x13 0+1500x20}
      - {series: 'sluice_fleet_refused_total{job="sluice", instance="b", sluice_namespace="shop", rule="checkout"}', values: _x13 0+1500x20}
      - {series: 'sluice_fleet_admitted_total{job="sluice", instance="a", sluice_namespace="shop", rule="search"}', values: 0+1500x32}
      - {series: 'sluice_fleet_refused_total{job="sluice", instance="a", sluice_namespace="shop", rule="search"}', values: 0+150x32}
      - {series: 'sluice_fleet_admitted_total{job="sluice", instance="a", sluice_namespace="shop", rule="export"}', values: 0+1x32}
      - {series: 'sluice_fleet_refused_total{job="sluice", instance="a", sluice_namespace="shop", rule="export"}', values: 0+3x32}
    alert_rule_test:
      - {eval_time: 4m, alertname: SluiceRuleRefusing}
      - eval_time: 6m
        alertname: SluiceRuleRefusing
        exp_alerts:
          - exp_labels: {job: sluice, sluice_namespace: shop, rule: checkout, severity: warning}
            exp_annotations:
              summary: checkout in shop is refusing 50% of its traffic.
              action: See the rule's top keys in the console or `sluice top` before raising the limit.

  - name: a rule at its limit is quiet, and one above it is not
    interval: 15s
    input_series:
      - {series: 'sluice_fleet_admitted_ratio{job="sluice", sluice_namespace="shop", rule="search"}', values: 1.05x8}
      - {series: 'sluice_fleet_admitted_ratio{job="sluice", sluice_namespace="shop", rule="checkout"}', values: 2.5x8}
    alert_rule_test:
      - {eval_time: 45s, alertname: SluiceAboveLimit}
      - eval_time: 90s
        alertname: SluiceAboveLimit
        exp_alerts:
          - exp_labels: {job: sluice, sluice_namespace: shop, rule: checkout, severity: critical}
            exp_annotations:
              summary: checkout in shop admits 2.5 times what its limit allows.
              action: Look for clients in fallback, a generous `fallback` on the rule, or a local override.

  - name: SluiceVoterDown waits for its cause to last
    interval: 15s
    input_series:
      - {series: 'sluice_node_voters_down{job="sluice", instance="a"}', values: 0 1 1 0 1x20}
    alert_rule_test:
      - {eval_time: 105s, alertname: SluiceVoterDown}
      - eval_time: 4m
        alertname: SluiceVoterDown
        exp_alerts:
          - exp_labels: {job: sluice, severity: warning}
            exp_annotations:
              summary: "Voters of sluice that are down or far behind: 1."
              action: "Another loss may cost the quorum. `sluice cluster members` names them."

  - name: SluiceClockSkew waits for its cause to last
    interval: 15s
    input_series:
      - {series: 'sluice_node_clock_skew_seconds{job="sluice", instance="a"}', values: 0.2 2 0.2 0.2 -3x20}
    alert_rule_test:
      - {eval_time: 105s, alertname: SluiceClockSkew}
      - eval_time: 4m
        alertname: SluiceClockSkew
        exp_alerts:
          - exp_labels: {job: sluice, instance: a, severity: warning}
            exp_annotations:
              summary: "The clock of a is 3 s from the cluster's time."
              action: "Check the time service of the nodes."

  - name: SluiceUnknownNamespace waits for its cause to last
    interval: 15s
    input_series:
      - {series: 'sluice_node_unknown_namespaces{job="sluice", instance="a"}', values: 0 1 1 0 2x30}
    alert_rule_test:
      - {eval_time: 105s, alertname: SluiceUnknownNamespace}
      - eval_time: 7m
        alertname: SluiceUnknownNamespace
        exp_alerts:
          - exp_labels: {job: sluice, severity: warning}
            exp_annotations:
              summary: "Namespaces without rules that callers ask sluice for: 2."
              action: "Their requests are not limited. `sluice status` names them."

  - name: SluiceKeysOverflow waits for its cause to last
    interval: 15s
    input_series:
      - {series: 'sluice_fleet_overflow_total{job="sluice", sluice_namespace="shop", rule="login"}', values: 7x4 8+5x30}
    alert_rule_test:
      - {eval_time: 105s, alertname: SluiceKeysOverflow}
      - eval_time: 4m
        alertname: SluiceKeysOverflow
        exp_alerts:
          - exp_labels: {job: sluice, sluice_namespace: shop, rule: login, severity: warning}
            exp_annotations:
              summary: "login in shop has more keys than its max_keys."
              action: "New keys may share a budget. Raise `max_keys`, or look for a flood of made-up keys."

  - name: SluiceLabelMissing waits for its cause to last
    interval: 15s
    input_series:
      - {series: 'sluice_fleet_rule_label_missing{job="sluice", sluice_namespace="shop", rule="login"}', values: 1 1 stale _ 1x30}
    alert_rule_test:
      - {eval_time: 105s, alertname: SluiceLabelMissing}
      - eval_time: 7m
        alertname: SluiceLabelMissing
        exp_alerts:
          - exp_labels: {job: sluice, sluice_namespace: shop, rule: login, severity: warning}
            exp_annotations:
              summary: "No request to login in shop has its `per` label."
              action: "Compare the rule's `per` with what callers send, with `sluice explain`."

  - name: SluiceSpendingLost fires for a leader that begins with a loss, and then ends
    interval: 15s
    input_series:
      - {series: 'sluice_fleet_lost_records_total{job="sluice", instance="a", sluice_namespace="shop"}', values: 0x4 stale}
      - {series: 'sluice_fleet_lost_records_total{job="sluice", instance="b", sluice_namespace="shop"}', values: _x8 512x80}
    alert_rule_test:
      - {eval_time: 1m, alertname: SluiceSpendingLost}
      - eval_time: 4m
        alertname: SluiceSpendingLost
        exp_alerts:
          - exp_labels: {job: sluice, sluice_namespace: shop, severity: warning}
            exp_annotations:
              summary: "Clients of shop dropped records of spending from full logs."
              action: "Some keys may get those tokens again. Look for a long time without a leader."
      - {eval_time: 15m, alertname: SluiceSpendingLost}
