format: 1
summary: A balancer forgets a quiet connection without telling either end, and a watch on it never hears again.
upstream: https://github.com/kubernetes/kubernetes/pull/95981

settings:
  idle_timeout: 1m  # How long the balancer remembers a quiet connection.
  quiet_for: 80s    # How long nothing changes.
  mode: blackhole   # What the balancer does then: blackhole, fin or rst.

duration: [$quiet_for, 80s]
clients:
  operator:
    health_check_pings: false
    bookmarks: false
    watches: [{resource: configmaps, namespace: default}]

timeline:
  - time: 0s
    rule: {fault: idle_timeout, match: {user_agent: operator}, after_idle: $idle_timeout, mode: $mode}
  - time: $quiet_for
    note: An object is created
    apply:
      object: {apiVersion: v1, kind: ConfigMap, metadata: {name: news}}

measures:
  stale_seconds:
    label: Time with a wrong cache
    stale: operator
    statistic: seconds
    chart: Objects missing from the operator's cache
    alarming: true
  dead_seconds:
    label: Time on a dead connection
    connections: {silent: true}
    statistic: seconds
    chart: The operator's connection
    style: band
    alarming: true
  new_connections:
    label: New connections
    dials: {user_agent: operator}
    chart: The operator's connection
    style: marks

verdict:
  incident:
    when: {stale_seconds: {at_least: 1m}}
    says: >
      A watch sends nothing while it waits, so the operator could not tell a dead connection from a quiet
      one, and stayed on it for ${dead_seconds}. It missed a new object for ${stale_seconds}, with no error.
  healthy:
    says: The operator was on a dead connection for ${dead_seconds}, and its cache was behind for ${stale_seconds}.

variants:
  - name: no-pings
    differs: A client without HTTP/2 health checks or bookmarks
    expect: incident
  - name: pings
    differs: It sends a PING after 30 s of silence, so the connection is never idle
    expect: healthy
    set: {clients.operator.health_check_pings: true}
  - name: reset
    differs: No PINGs, but the balancer resets the connections that it forgets
    expect: healthy
    set: {mode: rst}
