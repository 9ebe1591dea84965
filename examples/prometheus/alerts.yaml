# Alerts for a Sluice cluster and the applications that use it.
# Scrape each cluster's nodes under a job of their own.
groups:
  - name: sluice
    rules:
      - alert: SluiceNoLeader
        expr: max by (job) (sluice_node_has_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "No node of {{ $labels.job }} knows of a leader."
          action: "Clients are in fallback and rules cannot be changed. Bring back a majority of the voters."

      # The leader forgets a client that it cannot reach, so the second half asks the clients.
      - alert: SluiceClientsInFallback
        expr: |
          sum by (job, sluice_namespace) (sluice_fleet_clients_in_fallback) > 0
          or sum by (job, sluice_namespace) (sluice_client_fallback) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Clients in fallback, by the metrics of {{ $labels.job }}: {{ $value }}."
          action: "They decide without the leader. Check the network between them and the nodes."

      - alert: SluiceRevisionLag
        expr: sum by (job, sluice_namespace) (sluice_fleet_clients_lagging) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Clients of {{ $labels.sluice_namespace }} that enforce old rules: {{ $value }}."
          action: "The console and `sluice status` name them."

      - alert: SluiceRuleRefusing
        expr: |
          sum by (job, sluice_namespace, rule) (rate(sluice_fleet_refused_total[2m]))
          / sum by (job, sluice_namespace, rule) (rate(sluice_fleet_refused_total[2m]) + rate(sluice_fleet_admitted_total[2m]))
          > 0.25
          and sum by (job, sluice_namespace, rule) (rate(sluice_fleet_refused_total[2m])) >= 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rule }} in {{ $labels.sluice_namespace }} is refusing {{ $value | humanizePercentage }} of its traffic."
          action: "See the rule's top keys in the console or `sluice top` before raising the limit."

      - alert: SluiceAboveLimit
        expr: max by (job, sluice_namespace, rule) (sluice_fleet_admitted_ratio) > 1.1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.rule }} in {{ $labels.sluice_namespace }} admits {{ $value | printf \"%.1f\" }} times what its limit allows."
          action: "Look for clients in fallback, a generous `fallback` on the rule, or a local override."

      - alert: SluiceVoterDown
        expr: max by (job) (sluice_node_voters_down) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Voters of {{ $labels.job }} that are down or far behind: {{ $value }}."
          action: "Another loss may cost the quorum. `sluice cluster members` names them."

      - alert: SluiceClockSkew
        expr: abs(sluice_node_clock_skew_seconds) > 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} is {{ $value }} s from the cluster's time."
          action: "Check the time service of the nodes."

      - alert: SluiceUnknownNamespace
        expr: max by (job) (sluice_node_unknown_namespaces) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Namespaces without rules that callers ask {{ $labels.job }} for: {{ $value }}."
          action: "Their requests are not limited. `sluice status` names them."

      - alert: SluiceKeysOverflow
        expr: sum by (job, sluice_namespace, rule) (rate(sluice_fleet_overflow_total[2m])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rule }} in {{ $labels.sluice_namespace }} has more keys than its max_keys."
          action: "New keys may share a budget. Raise `max_keys`, or look for a flood of made-up keys."

      - alert: SluiceLabelMissing
        expr: max by (job, sluice_namespace, rule) (sluice_fleet_rule_label_missing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No request to {{ $labels.rule }} in {{ $labels.sluice_namespace }} has its `per` label."
          action: "Compare the rule's `per` with what callers send, with `sluice explain`."

      # A new leader's counter may begin above 0, so the second half finds a series that is new.
      - alert: SluiceSpendingLost
        expr: |
          sum by (job, sluice_namespace) (
            increase(sluice_fleet_lost_records_total[10m]) > 0
            or sluice_fleet_lost_records_total > 0 unless sluice_fleet_lost_records_total offset 10m
          )
        labels: {severity: warning}
        annotations:
          summary: "Clients of {{ $labels.sluice_namespace }} dropped records of spending from full logs."
          action: "Some keys may get those tokens again. Look for a long time without a leader."
