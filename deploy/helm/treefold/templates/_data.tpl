{{/* What the service and the workers must see alike: the roots and the storage. */}}

{{- define "treefold.s3Env" -}}
{{- with .Values.s3.endpoint }}
- { name: AWS_ENDPOINT_URL, value: {{ quote . }} }
{{- end }}
{{- with .Values.s3.region }}
- { name: AWS_REGION, value: {{ quote . }} }
{{- end }}
{{- end }}

{{- define "treefold.s3Secret" -}}
{{- with .Values.s3.existingSecret }}
envFrom:
  - secretRef: { name: {{ quote . }} }
{{- end }}
{{- end }}

{{- define "treefold.dataMounts" -}}
{{- if not .Values.storage.url }}
- { name: storage, mountPath: /var/lib/treefold/storage }
{{- end }}
{{- range $number, $data := .Values.data }}
- { name: data-{{ $number }}, mountPath: {{ quote $data.path }}, readOnly: {{ not $data.writable }} }
{{- end }}
{{- end }}

{{- define "treefold.dataVolumes" -}}
{{- if not .Values.storage.url }}
- name: storage
  persistentVolumeClaim:
    claimName: {{ .Values.storage.existingClaim | default (printf "%s-storage" (include "treefold.name" .)) | quote }}
{{- end }}
{{- range $number, $data := .Values.data }}
- name: data-{{ $number }}
  {{- if $data.claim }}
  {{- /* Read-only here too, or Kubernetes would give every file to the pod's fsGroup. */}}
  persistentVolumeClaim: { claimName: {{ quote $data.claim }}, readOnly: {{ not $data.writable }} }
  {{- else }}
  {{- toYaml $data.volume | nindent 2 }}
  {{- end }}
{{- end }}
{{- end }}
