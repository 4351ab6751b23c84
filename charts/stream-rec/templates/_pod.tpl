{{/* The pod template of the trainer and of the replicas. Takes a dict: root, role, resources. */}}
{{- define "stream-rec.pod" -}}
{{- $values := .root.Values -}}
metadata:
  labels:
    {{- include "stream-rec.labels" .root | nindent 4 }}
    app.kubernetes.io/component: {{ .role }}
  annotations:
    {{- include "stream-rec.podAnnotations" .root | nindent 4 }}
    {{- with $values.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  serviceAccountName: {{ include "stream-rec.name" .root }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: 30
  securityContext: {{ toJson $values.podSecurityContext }}
  imagePullSecrets: {{ toJson $values.image.pullSecrets }}
  nodeSelector: {{ toJson $values.nodeSelector }}
  tolerations: {{ toJson $values.tolerations }}
  affinity: {{ toJson $values.affinity }}
  containers:
    - {{ include "stream-rec.container" (merge (dict "listen" (printf "0.0.0.0:%v" $values.ports.http)) .) | indent 6 | trim }}
      ports:
        - {name: http, containerPort: {{ $values.ports.http }}}
        - {name: rec-metrics, containerPort: {{ $values.ports.metrics }}}
      startupProbe:
        httpGet: {path: /healthz, port: rec-metrics}
        periodSeconds: 1
        timeoutSeconds: 5
        failureThreshold: 300
      livenessProbe:
        httpGet: {path: /healthz, port: rec-metrics}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: rec-metrics}
        periodSeconds: 2
        timeoutSeconds: 5
        failureThreshold: 5
      {{- if eq .role "replica" }}
      lifecycle:
        # Goes on answering until the Service has stopped sending queries here.
        preStop: {exec: {command: [sleep, "5"]}}
      {{- end }}
  volumes:
    {{- include "stream-rec.volumes" .root | nindent 4 }}
    {{- if $values.auth.enabled }}
    - name: stream-rec-tokens
      secret: {secretName: {{ include "stream-rec.tokenSecret" .root | quote }}}
    {{- end }}
{{- end -}}
