format: 1
summary: A restarted kubelet lists from an apiserver whose cache is behind, and runs a pod that has moved away.
upstream: https://github.com/kubernetes/kubernetes/issues/59848

settings:
  cache_lag: 10m  # How far the second apiserver's watch cache is behind.

duration: 100s
control_plane: {apiservers: 2}
fleet:
  node: {nodes: 2}
workload:
  - object:
      apiVersion: v1
      kind: Pod
      metadata: {name: db-0}
      spec: {nodeName: node-0, containers: [{name: db, image: example.com/db}]}

timeline:
  # Both kubelets start on the first apiserver.
  - {name: second-drained, rule: {fault: drain, backend: 1}}
  - {time: 10s, rule: {fault: lag, backend: 1, delay: $cache_lag}, note: The second apiserver falls behind}
  - {time: 15s, delete: pod/db-0, note: The pod is deleted}
  - time: 40s
    note: It is created on another node
    apply:
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: db-0}
        spec: {nodeName: node-1, containers: [{name: db, image: example.com/db}]}
  - {time: 50s, stop: second-drained}
  - {time: 50s, rule: {fault: drain, backend: 0}}
  - {time: 50s, restart: node-0, note: The old node's kubelet restarts on the second apiserver}

measures:
  copies:
    label: Most copies of the pod running
    running_pods: {name: db-0}
    chart: Copies of db-0 that are running
    alarming: true
  copies_at_the_end:
    label: Copies running at the end
    running_pods: {name: db-0}
    statistic: final
  in_the_api:
    label: Copies in the API at the end
    objects: {resource: pods}
    statistic: final
    chart: Copies of db-0 in the API
  cached_lists:
    label: Pod lists from the cache
    requests: {verb: list, resource: pods, query: {resourceVersion: "0"}}
    from: 50s
  consistent_lists:
    label: Consistent pod lists
    requests: {verb: list, resource: pods, query: {resourceVersion: "!*"}}
    from: 50s

verdict:
  incident:
    when: {copies: {at_least: 2}}
    says: >
      The kubelet had seen the pod's deletion, but it forgot that when it restarted. Its first list
      accepted any cached state, and got one from before the deletion. ${copies} pods called db-0 then
      ran at once, though the API has ${in_the_api}.
  healthy:
    when: {copies_at_the_end: {at_least: 1}}
    says: The restarted kubelet saw that the pod had moved, so only one db-0 ran at any time.

variants:
  - name: cached
    differs: A kubelet's first list has resourceVersion=0, as it does today
    expect: incident
  - name: consistent
    differs: Its first list has no resourceVersion, so it shows the present
    expect: healthy
    set: {fleet.node.first_list: consistent}
