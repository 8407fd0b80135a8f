# Every Job mounts a ConfigMap of its own.
apiVersion: v1
kind: ConfigMap
metadata:
  name: job-%JOB_ID%
data:
  input: "%JOB_ID%"
---
apiVersion: batch/v1
kind: Job
metadata:
  name: job-%JOB_ID%
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [cat, /config/input]
          volumeMounts:
            - {name: config, mountPath: /config}
      volumes:
        - name: config
          configMap: {name: job-%JOB_ID%}
