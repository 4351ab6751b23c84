{{- if or .Values.trainer.enabled .Values.replicas.enabled }}
apiVersion: v1
kind: ServiceAccount
{{ include "stream-rec.metadata" (list . "") }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- if and .Values.auth.enabled (not .Values.auth.existingSecret) }}
{{- $installed := lookup "v1" "Secret" .Release.Namespace (include "stream-rec.name" .) }}
---
apiVersion: v1
kind: Secret
{{ include "stream-rec.metadata" (list . "") }}
data:
  token: {{ dig "data" "token" (randAlphaNum 40 | b64enc) $installed | quote }}
  personal-token: {{ dig "data" "personal-token" (randAlphaNum 40 | b64enc) $installed | quote }}
{{- end }}
{{- end }}
