format: 1
summary: Kubelets answer slow heartbeats by closing every connection, and reopening their watches keeps the server slow.
upstream: https://github.com/kubernetes/kubernetes/issues/65954

settings:
  nodes: 4
  watches: 60     # The ConfigMaps that each node watches.
  cost: 400       # Each node loads the apiserver as this many would.
  slow_for: 35s   # How long the apiserver answers no heartbeat.

duration: [10s, $slow_for, 150s]
fleet:
  node: {nodes: $nodes, release: "1.15", pods_per_node: 1, configmaps_per_pod: $watches}

timeline:
  - {time: 0s, rule: {fault: capacity, cores: 1, cost: $cost}}
  - time: 10s
    note: The apiserver is slow for a while
    rule: {fault: delay, at: request, match: {resource: [leases, nodes], verb: "!watch"}, expires: $slow_for}

# The server has had a minute to recover when these windows begin.
measures:
  connections_afterwards:
    label: Connections opened afterwards
    dials: {user_agent: kubelet/}
    from: &afterwards [10s, $slow_for, 1m]
    chart: New connections
    style: marks
    alarming: true
  requests_afterwards:
    label: Lists and watches afterwards
    requests: {verb: [list, watch]}
    from: *afterwards
    chart: Lists and new watches
  heartbeats_failed_afterwards:
    label: Heartbeats failed afterwards
    heartbeat_failures: node
    from: *afterwards
    chart: Failed heartbeats
    style: marks
    alarming: true
  not_ready:
    label: Most nodes NotReady afterwards
    objects: {resource: nodes, without_condition: Ready}
    from: *afterwards
    chart: Nodes NotReady
    alarming: true

verdict:
  incident:
    when: {connections_afterwards: {at_least: $nodes}, heartbeats_failed_afterwards: {at_least: $nodes}}
    says: >
      A minute after the slowness had ended, the kubelets were keeping the overload alive. They went on
      to open ${connections_afterwards} connections and send ${requests_afterwards} lists and watches,
      which made ${heartbeats_failed_afterwards} more heartbeats fail. Up to ${not_ready} nodes were NotReady.
  healthy:
    when: {not_ready: {at_most: 0}}
    says: A minute after the slowness had ended, every node was Ready, and ${heartbeats_failed_afterwards} more heartbeats failed.

variants:
  - name: close-all
    differs: Repeated heartbeat failures close every connection, as in 1.15
    expect: incident
  - name: close-idle
    differs: They close only idle connections, and PINGs find the dead ones
    expect: healthy
    set: {fleet.node.closes_busy_connections: false, fleet.node.health_check_pings: true}
