format: 1
summary: A kubelet's connection dies in silence, and every heartbeat is sent into it.
upstream: https://github.com/kubernetes/kubernetes/issues/48638

settings:
  outage: 180  # The seconds for which the connection stays dead.

duration: [25s, $outage, 2m]
until:
  heartbeats_after_cut: {at_least: 2}
  pod_started_seconds: {below: 24h}
  not_ready: {at_most: 0}

fleet:
  node: {nodes: 1}

timeline:
  - time: 25s
    name: cut
    rule: {fault: blackhole, at: now, match: {user_agent: kubelet/}, duration: $outage}
  - time: 25s
    apply:
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: late}
        spec: {nodeName: node-0, containers: [{name: app, image: example.com/app}]}

measures:
  reconnected_seconds:
    label: New connection after
    dials: &kubelet {user_agent: kubelet/}
    from: 25s
    statistic: first_at
  longest_heartbeat_gap_seconds:
    label: Longest heartbeat gap
    requests: &heartbeats {verb: [create, update, patch], resource: [leases, nodes/status], status: 2*}
    statistic: longest_gap
  heartbeats_failed: {label: Heartbeats failed, heartbeat_failures: node}
  not_ready_seconds:
    label: Time NotReady
    objects: &not-ready {resource: nodes, without_condition: Ready}
    statistic: seconds
  pod_started_seconds:
    label: New pod running after
    objects: {resource: pods, field_selector: status.phase=Running}
    from: 25s
    statistic: first_at

  # These are kept in result.json, but have no row in the table.
  outage_seconds: {value: $outage, row: false}
  connections_killed: {fired: cut, row: false}
  heartbeats_after_cut: {requests: *heartbeats, from: 25s, row: false}
  lag_in_gap_seconds: {host_lag: true, from: 25s, statistic: sum, row: false}

  # These are for the charts.
  dead:
    connections: {silent: true}
    <<: &connection {row: false, chart: The kubelet's connection}
    label: It is using a dead one
    style: band
    alarming: true
  dialled: {dials: *kubelet, <<: *connection, label: It dialled, style: marks}
  heartbeat: {requests: *heartbeats, <<: &marks {row: false, chart: Heartbeats, style: marks}, label: Arrived}
  heartbeat_failed: {heartbeat_failures: node, <<: *marks, label: Failed, alarming: true}
  silence:
    requests: *heartbeats
    statistic: longest_gap
    <<: &silence {row: false, chart: Time since the last heartbeat}
    label: As the API sees it
  grace_period: {value: 50s, <<: *silence, label: The node's grace period, style: limit, alarming: true}
  not_ready: {objects: *not-ready, statistic: final, <<: *silence, label: Node NotReady, style: band, alarming: true}

verdict:
  incident:
    # This is twice what a health check needs to give up on a connection.
    when: {longest_heartbeat_gap_seconds: {at_least: 90s}, connections_killed: {at_least: 1}}
    says: >
      The connection went silent for ${outage_seconds} s without closing. A new one would have worked,
      but a request that times out cancels only its own stream, so ${heartbeats_failed} heartbeats went
      into the dead one. None arrived for ${longest_heartbeat_gap_seconds}, and the node was NotReady
      for ${not_ready_seconds}.
  healthy:
    when: {connections_killed: {at_least: 1}}
    says: Heartbeats paused for ${longest_heartbeat_gap_seconds}, and the node was NotReady for ${not_ready_seconds}.

variants:
  - name: no-pings
    differs: Today's kubelet without HTTP/2 health checks
    expect: incident
    set: {fleet.node.health_check_pings: false}
  - name: close-all
    differs: No PINGs, but failed heartbeats close every connection
    expect: healthy
    set: {fleet.node.health_check_pings: false, fleet.node.closes_busy_connections: true}
  - name: "1.34"
    differs: "Today's kubelet: a PING after 30 s of silence"
    expect: healthy
