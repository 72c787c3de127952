{{- /* Made once: an upgrade finds the secrets in the cluster and keeps what they hold. */ -}}
{{- $name := include "treefold.name" . }}
{{- if not .Values.tls.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-tls
  labels: {{- include "treefold.labels" . | nindent 4 }}
type: kubernetes.io/tls
data:
  {{- with lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name) }}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  {{- $authority := genCA "Treefold authority" 3650 }}
  {{- $identity := genSignedCert "Treefold cluster" nil nil 3650 $authority }}
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $identity.Cert }}
  tls.key: {{ b64enc $identity.Key }}
  {{- end }}
{{- end }}
{{- if not .Values.auth.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-token
  labels: {{- include "treefold.labels" . | nindent 4 }}
data:
  {{- with lookup "v1" "Secret" .Release.Namespace (printf "%s-token" $name) }}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  token: {{ randAlphaNum 48 | b64enc | quote }}
  {{- end }}
{{- end }}
