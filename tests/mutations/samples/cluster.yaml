apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  labels: {app: web}
  annotations: {example.com/note: hello}
  finalizers: [example.com/hold]
  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: one, controller: true}]
data: {level: debug, web.conf: "a = 1"}
binaryData: {logo: AAEC}
---
apiVersion: v1
kind: Secret
metadata: {name: secret}
type: kubernetes.io/tls
immutable: true
data: {tls.crt: AAEC, tls.key: AAEC}
stringData: {note: hello}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: account}
automountServiceAccountToken: false
secrets: [{name: token}]
imagePullSecrets: [{name: registry}]
---
apiVersion: v1
kind: Namespace
metadata: {name: team, labels: {team: a}}
spec: {finalizers: [example.com/hold]}
status: {phase: Active, conditions: [{type: NamespaceContentRemaining, status: "False"}]}
---
apiVersion: v1
kind: Node
metadata: {name: node-a}
spec:
  podCIDRs: [10.1.0.0/24, "2001:db8::/64"]
  providerID: example://one
  taints: [{key: dedicated, value: web, effect: NoSchedule}]
status:
  capacity: {cpu: "4", pods: "110", example.com/device: "2"}
  addresses: [{type: InternalIP, address: 192.0.2.1}, {type: Hostname, address: node-a}]
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {kubeletVersion: v1.34.3, swap: {capacity: 1024}}
---
apiVersion: v1
kind: Event
metadata: {name: event}
involvedObject: {kind: Pod, name: web, namespace: sample-event}
source: {component: kubelet}
type: Normal
reason: Started
message: Started container web
count: 2
firstTimestamp: "2030-01-02T03:04:05Z"
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: new-event}
regarding: {kind: Pod, name: web, namespace: sample-new-event}
eventTime: "2030-01-02T03:04:05.000000Z"
series: {count: 2, lastObservedTime: "2030-01-02T03:05:05.000000Z"}
reportingController: example.com/operator
reportingInstance: operator-0
action: Scale
type: Warning
reason: Slow
note: Scaling is slow
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec:
  limits:
  - type: Container
    min: {cpu: 10m}
    max: {cpu: "2", memory: 1Gi}
    default: {cpu: 500m}
    defaultRequest: {cpu: 100m}
    maxLimitRequestRatio: {cpu: "10"}
  - {type: Pod, max: {cpu: "4"}}
  - {type: PersistentVolumeClaim, min: {storage: 1Gi}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota}
spec:
  hard: {pods: "10", requests.cpu: "4", limits.memory: 8Gi, count/jobs.batch: "5"}
  scopes: [NotTerminating]
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}
status: {hard: {pods: "10"}, used: {pods: "1"}}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: lease}
spec: {holderIdentity: one, leaseDurationSeconds: 15, leaseTransitions: 1, renewTime: "2030-01-02T03:04:05.000000Z"}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 1000
preemptionPolicy: Never
description: For the web
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandbox}
handler: runsc
overhead: {podFixed: {cpu: 100m, memory: 32Mi}}
scheduling: {nodeSelector: {sandbox: "true"}, tolerations: [{key: sandbox, operator: Exists, effect: NoSchedule}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: role}
rules: [{apiGroups: [""], resources: [pods, pods/log], verbs: [get, list], resourceNames: [web]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "example:reader"}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {example.com/aggregate: "true"}}]}
rules: [{apiGroups: [apps], resources: [deployments], verbs: [get]}, {nonResourceURLs: [/metrics], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: binding}
roleRef: {kind: Role, name: role}
subjects: [{kind: ServiceAccount, name: web}, {kind: User, name: ada}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cluster-binding}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "example:reader"}
subjects: [{kind: ServiceAccount, name: web, namespace: web}, {kind: Group, name: readers}]
---
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: request}
spec:
  signerName: example.com/signer
  expirationSeconds: 3600
  usages: [digital signature, client auth]
  request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlISU1IQUNBUUF3RGpFTU1Bb0dBMVVFQXd3RGQyVmlNRmt3RXdZSEtvWkl6ajBDQVFZSUtvWkl6ajBEQVFjRApRZ0FFaTdabExFZi9lWlRScVlpVEtQNmlaa1JSejhRczZSRDk0eTgvbjFXZjlDMlNIY2ZaTG04dys1OTJwVytsClJ4RlFyaFozcDBFRzM1SXd6Yzd3ci9TTS9xQUFNQW9HQ0NxR1NNNDlCQU1DQTBnQU1FVUNJUURPNTVvUUxHOVEKZk04TkRIazNnUzFMMVlZNzlNYkVxRHNDS0xzbDBzVk43Z0lnYURBclpvclhJaE13VFlJK0RQSnhBZGowOTVoNgpJUlRuUnZybXBySWJVbTA9Ci0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo=
status: {conditions: [{type: Checked, status: "True", reason: Policy}]}
