{{/* Short enough for a role's name to follow within Kubernetes' 63 characters. */}}
{{- define "treefold.name" -}}
{{- $name := contains "treefold" .Release.Name | ternary .Release.Name (printf "%s-treefold" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "treefold.selector" -}}
app.kubernetes.io/name: treefold
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "treefold.labels" -}}
{{ include "treefold.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{- define "treefold.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "treefold.scheduler" -}}
tls://{{ include "treefold.name" . }}-scheduler:8786
{{- end }}
