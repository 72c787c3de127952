{{- $name := include "treefold.name" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-scheduler
  labels: {{- include "treefold.labels" . | nindent 4 }}
spec:
  # Two schedulers behind one name would split the workers between them.
  replicas: 1
  strategy: { type: Recreate }
  {{- include "treefold.pod" (list . "scheduler" .Values.scheduler) | nindent 2 }}
      containers:
        - name: scheduler
          image: {{ include "treefold.image" . | quote }}
          {{- include "treefold.container" . | nindent 10 }}
          args: [scheduler, --port=8786]
          env:
            {{- include "treefold.env" . | nindent 12 }}
            {{- include "treefold.host" . | nindent 12 }}
          ports:
            - { name: scheduler, containerPort: 8786 }
          startupProbe:
            exec:
              command: {{ include "treefold.probe" 8786 }}
            periodSeconds: 5
            timeoutSeconds: 15
            failureThreshold: 24
          # Patient, because a restart makes every running job begin again.
          livenessProbe:
            exec:
              command: {{ include "treefold.probe" 8786 }}
            periodSeconds: 30
            timeoutSeconds: 15
            failureThreshold: 6
          resources: {{ toJson .Values.scheduler.resources }}
          volumeMounts: {{- include "treefold.mounts" . | nindent 12 }}
      volumes:
        {{- include "treefold.tlsVolume" . | nindent 8 }}
        - { name: scratch, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-scheduler
  labels: {{- include "treefold.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "treefold.selector" . | nindent 4 }}
    app.kubernetes.io/component: scheduler
  ports:
    - { name: scheduler, port: 8786, targetPort: scheduler }
