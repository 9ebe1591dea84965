namespace: login
rules:
  - name: failures-user
    resource: login
    per: user
    ignore_case: true
    limit: 5/15m
    ban: 15m

  - name: failures-address
    description: Stops one address from trying a common password on every user
    resource: login
    per: ip
    limit: 100/h
