{{/* What the roles' pods have in common. */}}

{{/* The start of a Deployment's spec, up to its containers. Takes the root, a component and its values. */}}
{{- define "treefold.pod" -}}
{{- $root := index . 0 -}}
{{- $component := index . 1 -}}
{{- $role := index . 2 -}}
selector:
  matchLabels:
    {{- include "treefold.selector" $root | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
template:
  metadata:
    labels:
      {{- include "treefold.labels" $root | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
    annotations: {{ toJson $root.Values.podAnnotations }}
  spec:
    serviceAccountName: {{ include "treefold.name" $root }}
    automountServiceAccountToken: false
    {{- /* A Service named treefold would otherwise set TREEFOLD_PORT, to a URL. */}}
    enableServiceLinks: false
    terminationGracePeriodSeconds: {{ $root.Values.settings.drain_timeout | default 20 | float64 | ceil | add 20 }}
    securityContext: {{ toJson $root.Values.podSecurityContext }}
    {{- with $root.Values.image.pullSecrets }}
    imagePullSecrets:
      {{- range . }}
      - name: {{ quote . }}
      {{- end }}
    {{- end }}
    {{- range $key := list "nodeSelector" "tolerations" "affinity" "runtimeClassName" }}
    {{- with get $role $key }}
    {{ $key }}: {{ toJson . }}
    {{- end }}
    {{- end }}
{{- end }}

{{- define "treefold.container" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{- define "treefold.env" -}}
- { name: TREEFOLD_TLS_DIR, value: /etc/treefold/tls }
- { name: TREEFOLD_LOG_LEVEL, value: {{ .Values.logLevel }} }
{{- range .Values.env }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "treefold.mounts" -}}
- { name: tls, mountPath: /etc/treefold/tls, readOnly: true }
- { name: scratch, mountPath: /tmp }
{{- end }}

{{- define "treefold.tlsVolume" -}}
- name: tls
  secret:
    secretName: {{ .Values.tls.existingSecret | default (printf "%s-tls" (include "treefold.name" .)) | quote }}
    defaultMode: 288 # 0440
{{- end }}

{{/* A Dask role listens on its pod's own address, which is IPv4 or IPv6 as the cluster has it. */}}
{{- define "treefold.host" -}}
- name: TREEFOLD_HOST
  valueFrom:
    fieldRef: { fieldPath: status.podIP }
{{- end }}

{{/* Takes the port. Dask accepts brackets around either kind of address. */}}
{{- define "treefold.probe" -}}
[sh, -c, 'treefold health "tls://[$TREEFOLD_HOST]:{{ . }}"']
{{- end }}
