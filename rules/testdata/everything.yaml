namespace: shop
rules:
  - resource: checkout
    limit: 1000/s
  - name: login-per-user
    resource: login
    match: {plan: free}
    except: {origin: [monitor, backup]}
    per: [user]
    if_missing: skip
    max_keys: 5000
    limit: 5/m
    overrides: {"007": 0/m, alice: 50/m}
    mode: sliding-log
    fallback: 1/m
  - resource: sms
    limit: 0.5/s
    mode: warm-up-throttling
    buckets: 4
    max_wait: 0s
    warm_up: 90s
    cold_factor: 2.5
    scope: local
    shadow: true
  - pattern: GET /api/.*
    per: [resource, ip]
    limit: 17/30s
    mode: leaky-bucket
    burst: 12
    delay: 8
    disabled: true
  - resource: 预约确认
    limit: 1000/d
    mode: leaky-bucket
    burst: 3
    nodelay: true
    strict: true
  - resource: seats
    limit: 25/2s
    sentinel_window: true
    per_node: true
    fallback: allow
    flow_id: 9007199254740993
  - resource: read
    related: write
    limit: 10
    mode: concurrency
  - description: In every plan
    resource: chat
    match: {method: [PUT, POST], path: {pattern: /v1/.*}}
    except: {origin: [{pattern: test-.*}]}
    per: [tenant]
    ignore_case: true
    ipv6_prefix: 48
    unit: tokens
    limit: 500/month
    tiers: {label: plan, limits: {pro: 5000/month}}
    timezone: Europe/Berlin
    timezone_label: tz
    ban: 15m
  - resource: descriptor(tier)
    limit: 9/h
    replaces: [login-per-user]
    quota_mode: true
breakers:
  - name: slow-search
    resource: search
    strategy: slow-ratio
    threshold: 0.5
    slow_call: 250ms
    window: 5s
    buckets: 5
    min_requests: 20
    open_for: 30s
    probes: 3
    probe_timeout: 2s
  - pattern: partner-.*
    strategy: error-ratio
    threshold: 0.25
  - default: true
    strategy: error-count
    threshold: 0
system:
  max_rate: 5000
  max_concurrency: 0
  max_response_time: 200ms
  max_load: 7.5
  max_cpu: 0.9
access:
  - name: staff-only
    resource: admin
    allow: [console, cron]
  - pattern: .*
    label: ip
    deny: [192.0.2.7, {pattern: '.*:bad'}]
  - resource: ops
    allow: [{pattern: ops-.*}]
    if_missing: skip
