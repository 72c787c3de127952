{{- $claims := dict "state" .Values.service.state }}
{{- if not .Values.storage.url }}
{{- $_ := set $claims "storage" .Values.storage }}
{{- end }}
{{- range $purpose, $claim := $claims }}
{{- if not $claim.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "treefold.name" $ }}-{{ $purpose }}
  labels: {{- include "treefold.labels" $ | nindent 4 }}
  annotations:
    # Jobs and results outlive `helm uninstall`.
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ $claim.accessMode | default "ReadWriteOnce" }}]
  {{- with $claim.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: { storage: {{ quote $claim.size }} }
{{- end }}
{{- end }}
