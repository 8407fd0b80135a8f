apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: pending}
spec:
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  storageClassName: fast
  volumeMode: Block
  selector: {matchLabels: {tier: gold}}
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
  resources: {requests: {storage: 1Gi}}
status: {phase: Pending}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: bound}
spec:
  accessModes: [ReadWriteOncePod]
  storageClassName: storage-class
  volumeName: csi-volume
  volumeAttributesClassName: silver
  dataSourceRef: {apiGroup: example.com, kind: Backup, name: nightly}
  resources: {requests: {storage: 2Gi}}
status:
  phase: Bound
  accessModes: [ReadWriteOncePod]
  capacity: {storage: 1Gi}
  allocatedResources: {storage: 2Gi}
  allocatedResourceStatuses: {storage: ControllerResizeInProgress}
  currentVolumeAttributesClassName: silver
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: csi-volume}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  persistentVolumeReclaimPolicy: Delete
  storageClassName: fast
  volumeAttributesClassName: silver
  mountOptions: [noatime]
  claimRef: {namespace: web, name: data}
  csi:
    driver: disk.example.com
    volumeHandle: one
    nodeStageSecretRef: {name: token, namespace: web}
    controllerExpandSecretRef: {name: token, namespace: web}
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local-volume}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  local: {path: /mnt/disk}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: storage-class}
provisioner: disk.example.com
parameters: {tier: gold}
reclaimPolicy: Retain
allowVolumeExpansion: true
volumeBindingMode: WaitForFirstConsumer
mountOptions: [noatime]
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a, b]}]}]
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: silver}
driverName: disk.example.com
parameters: {iops: "3000"}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: disk.example.com}
spec:
  attachRequired: false
  podInfoOnMount: true
  fsGroupPolicy: File
  volumeLifecycleModes: [Persistent, Ephemeral]
  tokenRequests: [{audience: vault, expirationSeconds: 900}]
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: node-a}
spec: {drivers: [{name: disk.example.com, nodeID: i-1, topologyKeys: [example.com/zone], allocatable: {count: 16}}]}
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: capacity}
storageClassName: fast
capacity: 1Ti
maximumVolumeSize: 100Gi
nodeTopology: {matchLabels: {zone: a}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: attachment}
spec: {attacher: disk.example.com, nodeName: node-a, source: {persistentVolumeName: csi-volume}}
status: {attached: true, attachmentMetadata: {device: /dev/sdb}, detachError: {message: busy}}
