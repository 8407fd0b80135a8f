# The webhooks and policies match only a group that no server has, so they are never called.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: validating}
webhooks:
- name: check.example.com
  clientConfig: {service: {namespace: hooks, name: hooks, path: /check, port: 8443}, caBundle: AAEC}
  admissionReviewVersions: [v1, v1beta1]
  sideEffects: None
  timeoutSeconds: 5
  rules: [{apiGroups: [none.example.com], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [things, things/status]}]
  namespaceSelector: {matchExpressions: [{key: team, operator: In, values: [a]}]}
  matchConditions: [{name: named, expression: "has(object.metadata.name)"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: mutating}
webhooks:
- name: change.example.com
  clientConfig: {url: "https://hooks.invalid/change"}
  admissionReviewVersions: [v1]
  sideEffects: NoneOnDryRun
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  objectSelector: {matchLabels: {inject: "true"}}
  rules: [{apiGroups: [none.example.com], apiVersions: ["*"], operations: ["*"], resources: ["*"], scope: Namespaced}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: admission-policy}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: [none.example.com], apiVersions: [v1], operations: [CREATE], resources: [things]}]
    excludeResourceRules:
    - {apiGroups: [none.example.com], apiVersions: [v1], operations: [CREATE], resources: [things], resourceNames: [a]}
  variables: [{name: size, expression: object.spec.size}]
  validations: [{expression: "object.spec.size < 5", message: too large, reason: Forbidden}]
  auditAnnotations: [{key: size, valueExpression: "'large'"}]
status:
  observedGeneration: 1
  typeChecking: {expressionWarnings: [{fieldRef: "spec.validations[0].expression", warning: unknown field}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: policy-binding}
spec:
  policyName: admission-policy
  validationActions: [Deny, Audit]
  paramRef: {name: limits, namespace: hooks, parameterNotFoundAction: Deny}
  matchResources: {namespaceSelector: {matchLabels: {team: a}}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.metrics.example.com}
spec:
  group: metrics.example.com
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 10
  insecureSkipTLSVerify: true
  service: {namespace: nowhere, name: metrics}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: level}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    lendablePercent: 50
    borrowingLimitPercent: 20
    limitResponse: {type: Queue, queuing: {queues: 16, handSize: 4, queueLengthLimit: 20}}
status: {conditions: [{type: Checked, status: "True"}]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: flow}
spec:
  matchingPrecedence: 500
  priorityLevelConfiguration: {name: level}
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: User, user: {name: ada}}
    - {kind: Group, group: {name: readers}}
    - {kind: ServiceAccount, serviceAccount: {namespace: web, name: "*"}}
    resourceRules: [{verbs: [get, list], apiGroups: [""], resources: [pods], namespaces: [web]}]
    nonResourceRules: [{verbs: ["*"], nonResourceURLs: [/healthz, /metrics/*]}]
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec:
  selectors: [{cel: {expression: "device.driver == 'gpu.example.com'"}}]
  config: [{opaque: {driver: gpu.example.com, parameters: {sharing: none}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: claim}
spec:
  devices:
    requests:
    - {name: gpu, exactly: {deviceClassName: gpu, count: 2}}
    - {name: link, firstAvailable: [{name: fast, deviceClassName: fast}, {name: any, deviceClassName: link, allocationMode: All}]}
    constraints: [{requests: [gpu, link/fast], matchAttribute: example.com/numa}]
    config: [{requests: [gpu], opaque: {driver: gpu.example.com, parameters: {sharing: none}}}]
status:
  allocation:
    devices:
      results: [{request: gpu, driver: gpu.example.com, pool: node-a, device: gpu-0}]
      config: [{source: FromClass, opaque: {driver: gpu.example.com, parameters: {sharing: none}}}]
  reservedFor: [{resource: pods, name: web, uid: one}]
  devices: [{driver: gpu.example.com, pool: node-a, device: gpu-0, networkData: {interfaceName: eth1, ips: [192.0.2.5/24]}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: claim-template}
spec: {metadata: {labels: {app: web}}, spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: devices}
spec:
  driver: gpu.example.com
  nodeName: node-a
  pool: {name: node-a, generation: 1, resourceSliceCount: 1}
  devices:
  - name: gpu-0
    attributes: {model: {string: large}, example.com/numa: {int: 0}, driverVersion: {version: 1.2.3}}
    capacity: {memory: {value: 16Gi}}
