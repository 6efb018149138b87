apiVersion: v1
kind: Service
metadata:
  name: wheelfarm
spec:
  selector: {app.kubernetes.io/component: coordinator}
  ports:
    - {name: grpc, port: 7070}
    - {name: index, port: 7443}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: wheelfarm
spec:
  serviceName: wheelfarm
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: coordinator}
  template:
    metadata:
      labels: {app.kubernetes.io/component: coordinator}
    spec:
      serviceAccountName: wheelfarm
      securityContext:
        runAsNonRoot: true
        fsGroup: 7070
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: coordinator
          image: wheelfarm
          command: [farm-coordinator]
          args:
            - --listen=tls:0.0.0.0:7070
            - --index=tls:0.0.0.0:7443
            - --public-name=wheelfarm
            - --hire=kubernetes:wheelfarm-worker
            - --hire-limit=8
            - --hire-slots=8 # the workers' CPU limit
            - --certify=86400 # each pod is a new worker, which is forgotten after this long
          env:
            - {name: FARM_COORDINATOR, value: "unix:/var/lib/wheelfarm/coordinator/socket"}
          ports:
            - {name: grpc, containerPort: 7070}
            - {name: index, containerPort: 7443}
          readinessProbe: # the kubelet's own gRPC probe has no TLS
            exec:
              command: [farmctl, status]
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/wheelfarm}
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
