namespace: plans
rules:
  - name: calls-second
    resource: api
    per: customer
    limit: 10/s
    tiers: {label: plan, limits: {pro: 100/s}}

  - name: records-day
    description: Ends at the customer's midnight
    resource: api
    per: customer
    unit: records
    limit: 1000/d
    mode: fixed-window
    timezone_label: tz
    tiers: {label: plan, limits: {pro: 100000/d}}
    max_keys: 2000000

  - name: records-month
    description: What the invoice is made of. A contract may replace the limit
    resource: api
    per: customer
    unit: records
    limit: 10000/month
    timezone_label: tz
    tiers: {label: plan, limits: {pro: 1000000/month}}
    max_keys: 2000000
