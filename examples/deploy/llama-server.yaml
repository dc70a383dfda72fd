# llama-server under Concordia, within the "restricted" Pod Security Standard. It needs an image of
# yours with llama-server and ckptctl on its path, a claim named models, and a key:
#   kubectl create secret generic llama-server --from-literal=api-key=KEY
apiVersion: apps/v1
kind: Deployment
metadata:
  name: llama-server
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: llama-server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: llama-server
    spec:
      automountServiceAccountToken: false
      # No fsGroup: it would open the store to the group, and Concordia refuses such a store.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: llama-server
          image: llama-server-with-concordia:0.1.0
          command: [ckptctl, run, --store, /state/store, --size, 4G, --]
          args: [llama-server, --model, /models/model.gguf, --host, 0.0.0.0, --port, "8080"]
          env:
            - name: CONCORDIA_CACHE
              value: /state/cache
            - name: LLAMA_API_KEY
              valueFrom:
                secretKeyRef:
                  name: llama-server
                  key: api-key
          ports:
            - name: http
              containerPort: 8080
          # Ready means that the slots are back. A liveness probe would have to outlast the loading
          # of the model, since ckptctl restarts the server within the container.
          readinessProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 2
          # The store counts as the container's memory. For a GPU, add nvidia.com/gpu: 1.
          resources:
            requests:
              cpu: "2"
            limits:
              memory: 16Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: state
              mountPath: /state
            - name: models
              mountPath: /models
              readOnly: true
      volumes:
        # It survives a restart of the container, but not the deletion of the pod: for that, use a
        # claim. It has room for a second store, as one that keeps crashing the server is set aside.
        - name: state
          emptyDir:
            medium: Memory
            sizeLimit: 9Gi
        - name: models
          persistentVolumeClaim:
            claimName: models
            readOnly: true
---
apiVersion: v1
kind: Service
metadata:
  name: llama-server
spec:
  selector:
    app.kubernetes.io/name: llama-server
  ports:
    - name: http
      port: 8080
      targetPort: http
