namespace: llm
rules:
  - {name: tenant-requests, resource: chat, per: tenant, limit: 60/m}
  - {name: tenant-tokens, resource: chat, per: tenant, unit: tokens, limit: 10000/m}
  - {name: tenant-cents, resource: chat, per: tenant, unit: cents, limit: 5000/month}
  - {name: tenant-streams, resource: chat, per: tenant, mode: concurrency, limit: 5}

  - {name: provider-requests, resource: chat, per: provider, limit: 600/m}
  - {name: provider-tokens, resource: chat, per: provider, unit: tokens, limit: 200000/m}
  - {name: provider-cents, resource: chat, per: provider, unit: cents, limit: 1000000/month}
