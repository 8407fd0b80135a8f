format: 1
summary: Heartbeats share a priority level with the rest of a node's requests, and pod churn crowds them out.
upstream: https://github.com/kubernetes/kubernetes/pull/101151

settings:
  nodes: 3
  churn: 1.5     # The requests for new pods that each node sends in a second.
  cost: 1000     # Each node loads the apiserver as this many would.

duration: 150s
control_plane:
  enable_priority_and_fairness: true
  max_requests_inflight: 2
  max_mutating_requests_inflight: 1
fleet:
  node: {nodes: $nodes}
clients:
  # These stand for what each kubelet fetches when its pods change. They use the node's identity.
  churn:
    count: $nodes
    started: false
    user: system:node:node-%N%
    groups: [system:nodes]
    requests: [{verb: get, resource: configmaps, name: kube-root-ca.crt, rate: $churn}]

timeline:
  - {if: false, delete: flowschema/system-node-high}
  - {time: 0s, rule: {fault: capacity, cores: 4, cost: $cost}}
  - {time: 25s, start: churn, note: Pods begin to churn}

measures:
  longest_gap_seconds:
    label: Longest time without a heartbeat
    requests: {verb: update, resource: leases, status: 200}
    by: name
    statistic: longest_gap
    from: 25s
    chart: Time since a node's last heartbeat
  heartbeats_rejected:
    label: Heartbeats turned away
    requests: {resource: [leases, nodes], status: 429}
    chart: Heartbeats turned away
    style: marks
    alarming: true
  churn_rejected:
    label: Other requests turned away
    requests: {user_agent: churn, status: 429}
    chart: Other requests turned away
  not_ready:
    label: Most nodes NotReady
    objects: {resource: nodes, without_condition: Ready}
    chart: Nodes NotReady
    alarming: true

verdict:
  incident:
    when: {not_ready: {at_least: 1}, heartbeats_rejected: {at_least: 5}}
    says: >
      Heartbeats waited in the same queues as their node's other requests, and ${heartbeats_rejected}
      were turned away. A node went ${longest_gap_seconds} without one, and ${not_ready} healthy nodes
      were NotReady at once.
  healthy:
    when: {not_ready: {at_most: 0}}
    says: Every node stayed Ready, with at most ${longest_gap_seconds} between heartbeats, while ${churn_rejected} other requests were turned away.

variants:
  - name: shared-level
    differs: All of a node's requests have the priority level system
    expect: incident
    set: {timeline.0.if: true}
  - name: node-high
    differs: Heartbeats have the priority level node-high to themselves
    expect: healthy
