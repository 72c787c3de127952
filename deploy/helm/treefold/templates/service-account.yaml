# It has no rights in Kubernetes. It is there to be given a role in the object store.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "treefold.name" . }}
  labels: {{- include "treefold.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
