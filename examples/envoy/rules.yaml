namespace: edge
rules:
  - name: site-per-address
    pattern: .*
    per: remote_address
    limit: 10/s
  - name: login-per-address
    resource: /login
    per: remote_address
    limit: 5/m
