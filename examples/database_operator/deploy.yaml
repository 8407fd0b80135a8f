apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: databases.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Database, plural: databases}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [image]
              properties:
                image: {type: string}
                instances: {type: integer, minimum: 1, default: 3}
                storage: {type: string, default: 1Gi}
                backup: {type: string, description: A new name here starts a backup.}
            status:
              type: object
              properties:
                phase: {type: string, enum: [Starting, Ready, Failing]}
                message: {type: string}
                primary: {type: string}
                lastBackup: {type: string}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: database-operator}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: database-operator}
rules:
  - {apiGroups: [example.com], resources: [databases], verbs: [get, list, watch]}
  - {apiGroups: [example.com], resources: [databases/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods, pods/log], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [""], resources: [services], verbs: [create, patch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [create, patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [create, patch, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: database-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: database-operator}
subjects: [{kind: ServiceAccount, name: database-operator, namespace: default}]
