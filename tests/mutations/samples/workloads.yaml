apiVersion: apps/v1
kind: Deployment
metadata: {name: deployment, labels: {app: web}, annotations: {example.com/note: hello}}
spec:
  replicas: 3
  minReadySeconds: 5
  revisionHistoryLimit: 2
  progressDeadlineSeconds: 60
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 10%}}
  selector: {matchLabels: {app: web}, matchExpressions: [{key: track, operator: In, values: [stable]}]}
  template:
    metadata: {labels: {app: web, track: stable}}
    spec:
      serviceAccountName: web
      containers:
      - {name: web, image: web:1, ports: [{containerPort: 80}], resources: {limits: {memory: 64Mi}}}
status:
  {observedGeneration: 1, replicas: 3, updatedReplicas: 3, readyReplicas: 2, availableReplicas: 2, collisionCount: 1,
   conditions: [{type: Available, status: "True"}]}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: replicaset}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web:1}]}}
status: {replicas: 2, fullyLabeledReplicas: 2, readyReplicas: 1, availableReplicas: 1}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: controller}
spec:
  replicas: 2
  minReadySeconds: 1
  selector: {app: web}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web:1}]}}
status: {replicas: 2, fullyLabeledReplicas: 2, readyReplicas: 1, availableReplicas: 1}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: daemonset}
spec:
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 20%}}
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {hostPID: true, tolerations: [{operator: Exists}], containers: [{name: agent, image: agent:1}]}
status: {currentNumberScheduled: 2, desiredNumberScheduled: 2, numberReady: 1, collisionCount: 1}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: statefulset}
spec:
  replicas: 3
  serviceName: db
  podManagementPolicy: Parallel
  ordinals: {start: 1}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: db:1, volumeMounts: [{name: data, mountPath: /data}]}]}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
status: {replicas: 3, readyReplicas: 2, availableReplicas: 2, currentReplicas: 3, collisionCount: 1}
---
apiVersion: apps/v1
kind: ControllerRevision
metadata: {name: revision}
revision: 2
data: {spec: {replicas: 1}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: indexed}
spec:
  completionMode: Indexed
  completions: 6
  parallelism: 2
  backoffLimitPerIndex: 1
  maxFailedIndexes: 2
  ttlSecondsAfterFinished: 60
  managedBy: example.com/queue
  successPolicy: {rules: [{succeededIndexes: "0,2-3", succeededCount: 2}]}
  podFailurePolicy:
    rules:
    - {action: FailIndex, onExitCodes: {containerName: work, operator: In, values: [1, 42]}}
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template: {spec: {restartPolicy: Never, containers: [{name: work, image: work:1}]}}
status:
  {startTime: "2030-01-02T03:04:05Z", active: 2, ready: 1, succeeded: 2, failed: 2, completedIndexes: "0-1",
   failedIndexes: "4", uncountedTerminatedPods: {succeeded: [one], failed: [two]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: suspended}
spec:
  suspend: true
  manualSelector: true
  activeDeadlineSeconds: 100
  selector: {matchLabels: {app: work}}
  template:
    metadata: {labels: {app: work}}
    spec: {restartPolicy: OnFailure, nodeSelector: {disk: ssd}, containers: [{name: work, image: work:1}]}
status: {conditions: [{type: Suspended, status: "True"}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: complete}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: work, image: work:1}]}}}
status:
  {startTime: "2030-01-02T03:04:05Z", completionTime: "2030-01-02T03:05:05Z", succeeded: 1,
   conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: cronjob}
spec:
  schedule: "*/5 1-3 * jan mon"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 30
  jobTemplate:
    metadata: {labels: {app: work}}
    spec: {backoffLimit: 1, template: {spec: {restartPolicy: Never, containers: [{name: work, image: work:1}]}}}
status: {lastScheduleTime: "2030-01-02T03:04:05Z", active: [{kind: Job, name: one}]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: scaler}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 10
  metrics:
  - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}
  - type: ContainerResource
    containerResource: {name: memory, container: web, target: {type: AverageValue, averageValue: 1Gi}}
  - {type: Pods, pods: {metric: {name: requests}, target: {type: AverageValue, averageValue: "100"}}}
  - type: Object
    object:
      describedObject: {apiVersion: v1, kind: Service, name: web}
      metric: {name: hits}
      target: {type: Value, value: 2k}
  - type: External
    external: {metric: {name: queue, selector: {matchLabels: {queue: a}}}, target: {type: Value, value: "30"}}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 60, selectPolicy: Min, policies: [{type: Pods, value: 1, periodSeconds: 60}]}
status: {currentReplicas: 2, desiredReplicas: 3, conditions: [{type: AbleToScale, status: "True"}]}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: old-scaler}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5, targetCPUUtilizationPercentage: 50}
status: {currentReplicas: 2, desiredReplicas: 3, currentCPUUtilizationPercentage: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: budget}
spec: {minAvailable: 50%, unhealthyPodEvictionPolicy: AlwaysAllow, selector: {matchLabels: {app: web}}}
status:
  {currentHealthy: 2, desiredHealthy: 1, expectedPods: 2, disruptionsAllowed: 1,
   conditions: [{type: DisruptionAllowed, status: "True", reason: SufficientPods, lastTransitionTime: "2030-01-02T03:04:05Z"}]}
