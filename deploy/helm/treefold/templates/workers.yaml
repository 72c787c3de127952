{{- $pools := dict "worker" .Values.worker }}
{{- if .Values.gpuWorker.replicas }}
{{- $_ := set $pools "gpu-worker" .Values.gpuWorker }}
{{- end }}
{{- range $component, $pool := $pools }}
{{- $gpu := eq $component "gpu-worker" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "treefold.name" $ }}-{{ $component }}
  labels: {{- include "treefold.labels" $ | nindent 4 }}
spec:
  {{- if or $gpu (not $pool.autoscaling.enabled) }}
  replicas: {{ $pool.replicas }}
  {{- end }}
  # No spare pod during an upgrade: on a full cluster it would wait for ever.
  strategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 50% }
  {{- include "treefold.pod" (list $ $component $pool) | nindent 2 }}
      containers:
        - name: worker
          image: {{ print (include "treefold.image" $) ($gpu | ternary "-gpu" "") | quote }}
          {{- include "treefold.container" $ | nindent 10 }}
          args:
            - worker
            - {{ include "treefold.scheduler" $ }}
            - --port=8788
            - --threads={{ $pool.cores }}
            {{- if $gpu }}
            - --gpu
            {{- end }}
          env:
            {{- include "treefold.env" $ | nindent 12 }}
            {{- include "treefold.s3Env" $ | indent 12 }}
            {{- include "treefold.host" $ | nindent 12 }}
            - name: TREEFOLD_WORKER_MEMORY
              valueFrom:
                resourceFieldRef: { resource: limits.memory }
          {{- include "treefold.s3Secret" $ | indent 10 }}
          ports:
            - { name: worker, containerPort: 8788 }
          # No liveness probe: `treefold worker` itself restarts a worker that dies or freezes.
          readinessProbe:
            exec:
              command: {{ include "treefold.probe" 8788 }}
            periodSeconds: 30
            timeoutSeconds: 15
          resources:
            requests: { cpu: {{ quote $pool.cores }}, memory: {{ $pool.memory }} }
            limits:
              memory: {{ $pool.memory }}
              {{- if $gpu }}
              nvidia.com/gpu: "1"
              {{- end }}
          volumeMounts:
            {{- include "treefold.mounts" $ | nindent 12 }}
            {{- include "treefold.dataMounts" $ | indent 12 }}
      volumes:
        {{- include "treefold.tlsVolume" $ | nindent 8 }}
        {{- include "treefold.dataVolumes" $ | indent 8 }}
        - name: scratch
          emptyDir: { sizeLimit: {{ quote $pool.scratch }} }
{{- end }}
