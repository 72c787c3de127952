{{- $autoscaling := .Values.worker.autoscaling }}
{{- if $autoscaling.enabled }}
{{- if gt (int $autoscaling.minReplicas) (int $autoscaling.maxReplicas) }}
{{- fail "worker.autoscaling.minReplicas is above maxReplicas. Raise maxReplicas." }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "treefold.name" . }}-worker
  labels: {{- include "treefold.labels" . | nindent 4 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "treefold.name" . }}-worker }
  minReplicas: {{ $autoscaling.minReplicas }}
  maxReplicas: {{ $autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ $autoscaling.targetCPUUtilization }} }
  behavior:
    # A few at a time, so that those who leave have others to hand their states to.
    scaleDown:
      policies:
        - { type: Percent, value: 25, periodSeconds: 60 }
{{- end }}
