format: 1
summary: A webhook that may fail stops answering, and the controller manager cannot renew its Lease in time.
upstream: https://github.com/kubernetes/kubernetes/issues/90217
max_speed: 3  # A webhook's timeout is a whole number of real seconds.

settings:
  webhook_timeout: 10  # The webhook's timeoutSeconds.
  client_timeout: 5s   # How long the leader waits for one renewal.
  namespaces: {}       # The webhook's namespaceSelector.

duration: 45s
clients:
  leader:
    user: system:kube-controller-manager
    timeout: $client_timeout
    requests:
      - {verb: patch, resource: leases, namespace: kube-system, name: kube-controller-manager, rate: 0.5}
workload:
  - object:
      apiVersion: coordination.k8s.io/v1
      kind: Lease
      metadata: {name: kube-controller-manager, namespace: kube-system}

timeline:
  - rule: {fault: blackhole, match: {webhook: policy.example.com}}
  - time: 10s
    note: The webhook is registered, and never answers
    apply:
      object:
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingWebhookConfiguration
        metadata: {name: policy}
        webhooks:
          - name: policy.example.com
            failurePolicy: Ignore
            timeoutSeconds: $webhook_timeout
            sideEffects: None
            admissionReviewVersions: [v1]
            clientConfig: {url: "https://policy.invalid/"}
            rules: [{operations: [CREATE, UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}]
            namespaceSelector: $namespaces

measures:
  longest_gap_seconds:
    label: Longest time without a renewal
    calls: {client: leader, failed: false}
    statistic: longest_gap
    chart: Time since the last renewal
  lease_seconds: {value: 15s, label: The Lease's duration, row: false, chart: Time since the last renewal, style: limit, alarming: true}
  renewals_failed:
    label: Renewals that failed
    calls: {client: leader, failed: true}
    chart: Failed renewals
    style: marks
    alarming: true
  slowest_renewal_seconds: {label: Slowest renewal, calls: {client: leader}, statistic: max}
  webhook_calls: {label: Calls to the webhook, requests: {verb: webhook}}

verdict:
  incident:
    when: {longest_gap_seconds: {above: 15s}, renewals_failed: {at_least: 3}}
    says: >
      The apiserver ignores a failed webhook only when its timeout has passed, and by then the leader had
      given up. ${renewals_failed} renewals failed, and none succeeded for ${longest_gap_seconds}. The Lease
      lasts 15 s, so the controller manager would have exited.
  healthy:
    when: {longest_gap_seconds: {at_most: 15s}}
    says: The slowest renewal took ${slowest_renewal_seconds}, so the leader kept its Lease.

variants:
  - name: match-all
    differs: The webhook matches every write, with the default timeout
    expect: incident
  - name: exempt-system
    differs: It leaves kube-system alone
    expect: healthy
    set:
      namespaces:
        matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]
  - name: short-timeout
    differs: Its timeout is 3 s, which is less than the leader's
    expect: healthy
    set: {webhook_timeout: 3}
