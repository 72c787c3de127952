{{- $name := include "treefold.name" . -}}
{{- define "treefold.mebibytesPerCore" -}}
{{ div (mul (regexFind "[0-9]+" .memory) (hasSuffix "Gi" .memory | ternary 1024 1)) .cores }}
{{- end }}
{{- /* Any worker may get a CPU task, so tasks are planned for those with the least memory per thread. */}}
{{- $tightest := .Values.worker }}
{{- $cpuShare := include "treefold.mebibytesPerCore" .Values.worker | int }}
{{- $gpuShare := include "treefold.mebibytesPerCore" .Values.gpuWorker | int }}
{{- if and .Values.gpuWorker.replicas (lt $gpuShare $cpuShare) }}
{{- $tightest = .Values.gpuWorker }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-service
  labels: {{- include "treefold.labels" . | nindent 4 }}
spec:
  # One process owns the job store.
  replicas: 1
  strategy: { type: Recreate }
  {{- include "treefold.pod" (list . "service" .Values.service) | nindent 2 }}
      containers:
        - name: service
          image: {{ include "treefold.image" . | quote }}
          {{- include "treefold.container" . | nindent 10 }}
          args:
            - serve
            {{- /* As flags, because a misspelt flag is refused and a misspelt variable is not. */}}
            {{- range $setting, $value := .Values.settings }}
            {{- $text := kindIs "string" $value | ternary $value (toJson $value) }}
            - {{ printf "--%s=%s" (replace "_" "-" $setting) $text | quote }}
            {{- end }}
            - "--host=*"
            - --port=8000
            - --state=/var/lib/treefold/state
            - --scheduler={{ include "treefold.scheduler" . }}
            - {{ printf "--storage=%s" (.Values.storage.url | default "/var/lib/treefold/storage") | quote }}
            - --threads={{ $tightest.cores }}
            - --worker-memory={{ $tightest.memory }}B
            {{- range .Values.data }}
            - {{ printf "--root=%s" .path | quote }}
            {{- if .writable }}
            - {{ printf "--writable-root=%s" .path | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.roots }}
            - {{ printf "--root=%s" . | quote }}
            {{- end }}
            {{- range .Values.writableRoots }}
            - {{ printf "--writable-root=%s" . | quote }}
            {{- end }}
            {{- if .Values.auth.existingSecret }}
            - --token-file=/etc/treefold/auth/tokens
            {{- end }}
          env:
            {{- include "treefold.env" . | nindent 12 }}
            {{- include "treefold.s3Env" . | indent 12 }}
            {{- if not .Values.auth.existingSecret }}
            - name: TREEFOLD_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ $name }}-token, key: token }
            {{- end }}
          {{- include "treefold.s3Secret" . | indent 10 }}
          ports:
            - { name: http, containerPort: 8000 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources: {{ toJson .Values.service.resources }}
          volumeMounts:
            {{- include "treefold.mounts" . | nindent 12 }}
            {{- include "treefold.dataMounts" . | indent 12 }}
            - { name: state, mountPath: /var/lib/treefold/state }
            {{- if .Values.auth.existingSecret }}
            - { name: auth, mountPath: /etc/treefold/auth, readOnly: true }
            {{- end }}
      volumes:
        {{- include "treefold.tlsVolume" . | nindent 8 }}
        {{- include "treefold.dataVolumes" . | indent 8 }}
        - { name: scratch, emptyDir: {} }
        - name: state
          persistentVolumeClaim:
            claimName: {{ .Values.service.state.existingClaim | default (printf "%s-state" $name) | quote }}
        {{- with .Values.auth.existingSecret }}
        - name: auth
          secret: { secretName: {{ quote . }}, defaultMode: 288 } # 0440
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "treefold.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  # There is no other replica to turn to. Without workers this one still serves results, and says what is wrong.
  publishNotReadyAddresses: true
  selector:
    {{- include "treefold.selector" . | nindent 4 }}
    app.kubernetes.io/component: service
  ports:
    - { name: http, port: {{ .Values.service.port }}, targetPort: http }
