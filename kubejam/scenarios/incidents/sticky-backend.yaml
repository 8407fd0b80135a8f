format: 1
summary: After two of three apiservers restart, every client stays on the third, however often it says 429.
upstream: https://github.com/kubernetes/kubernetes/issues/48610

settings:
  clients: 6
  rate: 1            # The requests that each client sends in a second.
  cost: 400          # Each client loads an apiserver as this many would.
  goaway_chance: 0   # The apiserver's --goaway-chance.

duration: 200s
control_plane: {apiservers: 3}
clients:
  app:
    count: $clients
    timeout: 10s
    watches: [{resource: configmaps, namespace: default}]
    requests: [{verb: get, resource: namespaces, name: default, rate: $rate}]

timeline:
  - {time: 0s, rule: {fault: capacity, cores: 1, cost: $cost, seats: 6, queue: 6}}
  - {time: 0s, rule: {fault: goaway, match: {verb: "!watch"}, probability: $goaway_chance, seed: 1}}
  - {time: 20s, restart: [apiserver-0, apiserver-1], downtime: 25s, note: Two apiservers restart}

measures:
  busiest_share:
    label: Busiest apiserver's share at the end
    requests: {verb: get}
    by: backend
    statistic: share
    from: &last-minute 140s
    chart: The busiest apiserver's share of requests
  rejected:
    label: 429s in the last minute
    requests: {status: 429}
    from: *last-minute
    chart: Requests turned away
    alarming: true
  served:
    label: 200s in the last minute
    requests: {verb: get, status: 200}
    from: *last-minute
    chart: Requests served
  watches_opened:
    label: Watches opened in the last minute
    requests: {verb: watch}
    from: *last-minute

verdict:
  incident:
    when: {busiest_share: {at_least: 0.8}, rejected: {at_least: 10}}
    says: >
      The balancer places connections, not requests, and a 429 does not close one. Minutes after the
      other two were back, one apiserver's share was still ${busiest_share}, and it turned away
      ${rejected} requests in a minute.
  healthy:
    when: {served: {at_least: 1}}
    says: In the last minute, the busiest apiserver's share was ${busiest_share}, and ${rejected} requests were turned away.

variants:
  - name: sticky
    differs: Connections last for as long as their apiserver does
    expect: incident
  - name: goaway
    differs: One reply in fifty comes with a GOAWAY, so its client dials again
    expect: healthy
    set: {goaway_chance: 0.02}
