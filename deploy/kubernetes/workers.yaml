# Both kinds of worker make sandboxes, which takes a user namespace and a /proc of the pod's own.
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: wheelfarm-worker
    spec: # the coordinator sets the replicas
      selector:
        matchLabels: {app.kubernetes.io/component: worker}
      template:
        metadata:
          labels: {app.kubernetes.io/component: worker}
        spec:
          <<: &pod
            automountServiceAccountToken: false
            hostUsers: false
            terminationGracePeriodSeconds: 3600
            securityContext: {runAsNonRoot: true, fsGroup: 7070}
            volumes:
              - {name: home, emptyDir: {}}
          containers:
            - <<: &worker
                name: worker
                image: wheelfarm
                command: [farm-worker, "--coordinator=wheelfarm:7070"]
                env:
                  - name: FARM_JOIN
                    valueFrom:
                      secretKeyRef: {name: wheelfarm-join, key: token}
                lifecycle:
                  preStop: # it ends its work first, and the hook with it
                    exec:
                      command: [sh, -c, "kill -USR1 1 && exec sleep infinity"]
                securityContext:
                  allowPrivilegeEscalation: false
                  procMount: Unmasked
                  seccompProfile: {type: Unconfined}
                  appArmorProfile: {type: Unconfined}
                volumeMounts:
                  - {name: home, mountPath: /var/lib/wheelfarm}
              args: [--gpus=none]
              resources:
                limits: {cpu: "8", memory: 32Gi}

  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: wheelfarm-gpu
    spec:
      replicas: 1
      selector:
        matchLabels: {app.kubernetes.io/component: gpu}
      template:
        metadata:
          labels: {app.kubernetes.io/component: gpu}
        spec:
          <<: *pod
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - <<: *worker
              args: [--slots=0, --drivers=0]
              resources:
                limits: {cpu: "2", memory: 16Gi, nvidia.com/gpu: 1}
