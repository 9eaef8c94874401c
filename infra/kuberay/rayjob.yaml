# The paper's grid on a cluster that lasts as long as it does. Needs KubeRay 1.6 or newer.
# docs/infra.md fills in each YOUR- word, and creates the namespace and the two secrets.
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: musfa-grid, namespace: musfa}
spec:
  entrypoint: musfa grid --config paper --data s3://YOUR-BUCKET/data --out s3://YOUR-BUCKET/runs
  backoffLimit: 2  # each retry is a new cluster, which trains only what is missing
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2  # reports which of musfa's requests exceed maxReplicas
      idleTimeoutSeconds: 300
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: ray-head
              image: YOUR-REGISTRY/musfa:YOUR-TAG
              env:
                - {name: MLFLOW_TRACKING_URI, value: "https://YOUR-MLFLOW-HOST"}
              envFrom:
                - secretRef: {name: musfa-s3}
                - secretRef: {name: musfa-mlflow}  # only the driver writes to MLflow
              resources:
                requests: {cpu: "4", memory: 16Gi, ephemeral-storage: 20Gi}
                limits: {cpu: "4", memory: 16Gi, ephemeral-storage: 20Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: YOUR-REGISTRY/musfa:YOUR-TAG
                env:
                  # Cached features. The rest of ephemeral-storage is for logs and compiled kernels.
                  - {name: MUSFA_CACHE_GB, value: "50"}
                envFrom:
                  - secretRef: {name: musfa-s3}  # musfa hands its workers no credentials
                resources:
                  requests: {cpu: "7", memory: 24Gi, ephemeral-storage: 70Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "7", memory: 24Gi, ephemeral-storage: 70Gi, nvidia.com/gpu: "1"}
---
# Ray's metrics and torch's gradients travel without authentication, so they stay in the namespace.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: musfa, namespace: musfa}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {}}]
    # The operator, from its own namespace, asks the dashboard about the job, with the token.
    - from: [{namespaceSelector: {}}]
      ports: [{port: 8265, protocol: TCP}]
