{{- if .Values.networkPolicy.enabled }}
# Whoever gets through to a Dask port can run any code. Mutual TLS is the first barrier, and this the second.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "treefold.name" . }}-dask
  labels: {{- include "treefold.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "treefold.selector" . | nindent 6 }}
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: In, values: [scheduler, worker, gpu-worker] }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "treefold.selector" . | nindent 14 }}
      ports:
        - { protocol: TCP, port: 8786 }
        - { protocol: TCP, port: 8788 }
{{- end }}
