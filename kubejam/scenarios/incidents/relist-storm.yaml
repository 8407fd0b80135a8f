format: 1
summary: After a restart, every kubelet lists its pods from etcd, and the apiserver never finishes one list.
upstream: https://github.com/kubernetes/kubernetes/issues/86483

settings:
  nodes: 8
  cost: 100          # Each node loads the apiserver as this many would.
  other_pods: 100    # These stand for the pods of all the other nodes,
  pod_size: 160Ki    # so they are few and large.
  lists_from_cache: false  # Since 1.31 the watch cache serves consistent lists too.

duration: 3m
control_plane: {consistent_list_from_cache: $lists_from_cache}
fleet:
  node: {nodes: $nodes, pods_per_node: 1}
workload:
  - count: $other_pods
    size: $pod_size
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: other-%N%}
      spec: {schedulerName: none, containers: [{name: app, image: example.com/app}]}

timeline:
  - {time: 0s, rule: {fault: capacity, cores: 1, cost: $cost}}
  - {time: 15s, restart: apiserver, downtime: 2s, note: The apiserver restarts}
  - time: 30s
    note: A pod is bound to a node
    apply:
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: late}
        spec: {nodeName: node-0, containers: [{name: app, image: example.com/app}]}

measures:
  lists_from_etcd:
    label: Pod lists without a resourceVersion
    requests: {verb: list, resource: pods, query: {resourceVersion: "!*"}}
    chart: Pod lists without a resourceVersion
  lists_timed_out:
    label: Pod lists that timed out
    requests: {verb: list, resource: pods, status: 504}
  longest_list_seconds:
    label: Longest pod list
    requests: {verb: list, resource: pods}
    statistic: max
  requests_in_progress:
    label: Most reads in progress
    metric: {name: apiserver_current_inflight_requests, labels: {request_kind: readOnly}}
    chart: Reads in progress
    alarming: true
  pod_watches:
    label: Kubelets watching pods at the end
    metric: {name: apiserver_longrunning_requests, labels: {resource: pods}}
    statistic: final
    chart: Kubelets that watch their pods
  pod_started_seconds:
    label: New pod running after
    running_pods: {name: late}
    from: 30s
    statistic: first_at

verdict:
  incident:
    when: {lists_timed_out: {at_least: 1}, pod_started_seconds: {at_least: 90s}}
    says: >
      The restart emptied the watch history, so every kubelet listed its pods again. Each of
      ${lists_from_etcd} lists read every pod from etcd, and they shared the CPU until ${lists_timed_out}
      of them timed out and were sent again. At the end, ${pod_watches} kubelets were watching their pods.
  healthy:
    when: {pod_started_seconds: {below: 90s}}
    says: The longest list took ${longest_list_seconds}, and a new pod was running after ${pod_started_seconds}.

variants:
  - name: from-etcd
    differs: Reflectors list again without a resourceVersion, as in 1.17.0
    expect: incident
    set: {fleet.node.relist: consistent}
  - name: last-version
    differs: Reflectors list again at the last version they saw, from the watch cache
    expect: healthy
