apiVersion: v1
kind: Pod
metadata:
  name: containers
  labels: {app: web}
  annotations: {controller.kubernetes.io/pod-deletion-cost: "5", example.com/note: hello}
spec:
  nodeName: node-a
  activeDeadlineSeconds: 600
  terminationGracePeriodSeconds: 20
  volumes: [{name: data, emptyDir: {}}, {name: block, persistentVolumeClaim: {claimName: block}}]
  resourceClaims: [{name: gpu, resourceClaimName: gpu}]
  initContainers:
  - {name: init, image: busybox:1, command: [sh], resources: {requests: {cpu: 50m}}}
  - name: sidecar
    image: proxy:1
    restartPolicy: Always
    ports: [{containerPort: 15000, hostPort: 15000}]
    startupProbe: {grpc: {port: 15000}, failureThreshold: 30}
  containers:
  - name: web
    image: example.com/web:1.2
    args: [--port, "80"]
    ports: [{name: http, containerPort: 80, hostPort: 8080}, {name: dns, containerPort: 53, protocol: UDP}]
    env:
    - {name: MODE, value: fast}
    - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
    - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
    - {name: LEVEL, valueFrom: {configMapKeyRef: {name: settings, key: level}}}
    - {name: TOKEN, valueFrom: {secretKeyRef: {name: token, key: token, optional: true}}}
    envFrom: [{prefix: A_, configMapRef: {name: settings}}, {secretRef: {name: token}}]
    resources:
      requests: {cpu: 100m, memory: 64Mi, ephemeral-storage: 1Gi}
      limits: {cpu: "1", memory: 128Mi, example.com/device: "1", hugepages-2Mi: 4Mi}
      claims: [{name: gpu}]
    resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
    volumeMounts:
    - {name: data, mountPath: /data, subPath: web}
    - {name: data, mountPath: /shared, readOnly: true, recursiveReadOnly: Enabled, subPathExpr: $(POD)}
    volumeDevices: [{name: block, devicePath: /dev/block}]
    livenessProbe: {httpGet: {port: http, path: /healthz, httpHeaders: [{name: Accept, value: "*/*"}]}}
    readinessProbe: {tcpSocket: {port: 80}, successThreshold: 2, initialDelaySeconds: 3}
    startupProbe: {exec: {command: [cat, /ready]}, terminationGracePeriodSeconds: 5}
    lifecycle: {postStart: {httpGet: {port: 80}}, preStop: {sleep: {seconds: 5}}}
  - {name: logs, image: logs:1, resources: {requests: {memory: 16Mi}}}
status:
  phase: Running
  observedGeneration: 1
  hostIP: 192.0.2.1
  hostIPs: [{ip: 192.0.2.1}]
  podIPs: [{ip: 10.1.0.4}, {ip: "2001:db8::4"}]
  conditions: [{type: Ready, status: "False", observedGeneration: 1}]
  resourceClaimStatuses: [{name: gpu, resourceClaimName: gpu}]
  containerStatuses:
  - {name: web, image: web, state: {running: {}}, user: {linux: {uid: 1, gid: 1, supplementalGroups: [2]}}}
  - {name: logs, image: logs, state: {terminated: {exitCode: 1}}}
---
apiVersion: v1
kind: Pod
metadata: {name: placement, labels: {app: web, track: stable}}
spec:
  restartPolicy: Never
  schedulingGates: [{name: example.com/quota}, {name: example.com/review}]
  readinessGates: [{conditionType: example.com/balanced}]
  nodeSelector: {disk: ssd}
  hostname: web-0
  subdomain: web
  dnsPolicy: None
  dnsConfig: {nameservers: [192.0.2.53], searches: [example.com], options: [{name: ndots, value: "2"}]}
  hostAliases: [{ip: 192.0.2.9, hostnames: [db.example.com]}]
  imagePullSecrets: [{name: registry}]
  resources: {requests: {cpu: 500m}, limits: {cpu: "2", memory: 1Gi}}
  tolerations:
  - {key: dedicated, operator: Equal, value: web, effect: NoSchedule}
  - {key: example.com/drain, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
  topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: zone
    whenUnsatisfiable: DoNotSchedule
    minDomains: 2
    nodeTaintsPolicy: Honor
    labelSelector: {matchLabels: {app: web}}
    matchLabelKeys: [track]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions: [{key: zone, operator: In, values: [a, b]}, {key: cores, operator: Gt, values: ["4"]}]
          matchFields: [{key: metadata.name, operator: NotIn, values: [node-b]}]
      preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 10, preference: {matchExpressions: [{key: spot, operator: DoesNotExist}]}}
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: zone, labelSelector: {matchLabels: {app: cache}}, namespaces: [cache], matchLabelKeys: [track]}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector: {matchExpressions: [{key: app, operator: In, values: [web]}]}
          namespaceSelector: {matchLabels: {team: a}}
  containers: [{name: web, image: web:1, resources: {requests: {cpu: 100m, memory: 64Mi}}}]
status: {phase: Pending, nominatedNodeName: node-a}
---
apiVersion: v1
kind: Pod
metadata: {name: security}
spec:
  os: {name: linux}
  hostNetwork: true
  restartPolicy: OnFailure
  shareProcessNamespace: true
  securityContext:
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 2000
    fsGroupChangePolicy: OnRootMismatch
    supplementalGroups: [4]
    supplementalGroupsPolicy: Strict
    seLinuxChangePolicy: Recursive
    sysctls: [{name: kernel.shm_rmid_forced, value: "1"}]
    seccompProfile: {type: RuntimeDefault}
    appArmorProfile: {type: Localhost, localhostProfile: web}
  volumes: [{name: host, hostPath: {path: /var/log, type: Directory}}]
  containers:
  - name: web
    image: web:1
    ports: [{containerPort: 80}]
    securityContext:
      runAsUser: 1001
      allowPrivilegeEscalation: false
      procMount: Default
      capabilities: {add: [NET_BIND_SERVICE], drop: [ALL]}
      seccompProfile: {type: Localhost, localhostProfile: profiles/web.json}
  - name: agent
    image: agent:1
    securityContext: {privileged: true}
    volumeMounts: [{name: host, mountPath: /host, mountPropagation: Bidirectional}]
status:
  phase: Running
  containerStatuses: [{name: web, state: {terminated: {exitCode: 0}}}, {name: agent, state: {waiting: {}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: volumes}
spec:
  containers:
  - {name: web, image: web:1, volumeMounts: [{name: settings, mountPath: /etc/web}, {name: all, mountPath: /all}]}
  volumes:
  - {name: scratch, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
  - {name: settings, configMap: {name: settings, items: [{key: a, path: a.conf, mode: 256}]}}
  - {name: token, secret: {secretName: token, defaultMode: 256, items: [{key: b, path: keys/b}]}}
  - {name: claim, persistentVolumeClaim: {claimName: data}}
  - {name: share, nfs: {server: nfs.example.com, path: /export}}
  - {name: inline, csi: {driver: disk.example.com, nodePublishSecretRef: {name: token}, volumeAttributes: {a: b}}}
  - name: about
    downwardAPI:
      items:
      - {path: labels, fieldRef: {fieldPath: metadata.labels}}
      - {path: cpu, resourceFieldRef: {containerName: web, resource: limits.cpu, divisor: 1m}}
  - name: all
    projected:
      sources:
      - serviceAccountToken: {path: token, audience: vault, expirationSeconds: 900}
      - configMap: {name: settings, items: [{key: a, path: a}]}
      - secret: {name: token, items: [{key: b, path: b}]}
      - downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}
  - name: fresh
    ephemeral:
      volumeClaimTemplate:
        metadata: {labels: {app: web}}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: template}
template:
  metadata: {labels: {app: web}, annotations: {example.com/note: hello}}
  spec:
    os: {name: windows}
    securityContext: {windowsOptions: {runAsUserName: ContainerUser, gmsaCredentialSpecName: web}}
    containers: [{name: web, image: web:1}]
    volumes:
    - {name: disk, iscsi: {targetPortal: "192.0.2.7:3260", iqn: "iqn.2001-04.com.example:disk", lun: 1}}
    - {name: fibre, fc: {targetWWNs: ["500a0982991b8dc5"], lun: 2}}
    - {name: cloud, awsElasticBlockStore: {volumeID: vol-1, partition: 1}}
