# An owner and its standby. Set the image and the three names, then: kubectl apply -f THIS_FILE
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ipca-stream
spec:
  replicas: 2
  selector:
    matchLabels: { app: ipca-stream }
  template:
    metadata:
      labels: { app: ipca-stream }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: ipca-stream # as you pushed it
          args: [run]
          env:
            - { name: IPCA_STREAM_BROKERS, value: "kafka:9092" }
            - { name: IPCA_STREAM_INPUT_TOPIC, value: ticks }
            - { name: IPCA_STREAM_OUTPUT_TOPIC, value: residuals }
            - { name: IPCA_STREAM_LOG_FORMAT, value: json }
          envFrom: # logins, such as IPCA_STREAM_KAFKA_SASL_PASSWORD
            - secretRef: { name: ipca-stream, optional: true }
          ports:
            - { name: http, containerPort: 8000 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: ipca-stream
spec:
  selector: { app: ipca-stream }
  publishNotReadyAddresses: true # the page and /metrics matter most when a worker is not ready
  ports:
    - { name: http, port: 8000, targetPort: http }
