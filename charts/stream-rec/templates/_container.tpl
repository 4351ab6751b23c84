{{/* What the trainer's, a replica's and a sidecar's containers share. Takes a dict: root, role, listen, resources. */}}
{{- define "stream-rec.container" -}}
{{- $values := .root.Values -}}
{{- $source := required "set source to kafka://HOST:PORT/TOPIC" $values.source -}}
{{- $hasTokens := and $values.auth.enabled (not (hasPrefix "127.0.0.1:" .listen)) -}}
name: stream-rec
image: "{{ required "set image.repository to where you pushed the image" $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}"
imagePullPolicy: {{ $values.image.pullPolicy }}
args:
  {{- if eq .role "trainer" }}
  - run
  - {{ $source | quote }}
  - --state=/var/lib/stream-rec/state
  {{- with $values.storage.url }}
  - {{ printf "--set=snapshot.publish=%s" . | quote }}
  {{- end }}
  {{- else }}
  - serve
  - {{ required "replicas read snapshots from object storage: set storage.url" $values.storage.url | quote }}
  - {{ printf "--source=%s" $source | quote }}
  {{- end }}
  - --listen={{ .listen }}
  - --metrics-listen=0.0.0.0:{{ $values.ports.metrics }}
env:
  - {name: STREAM_REC_CONFIG, value: /etc/stream-rec/settings/settings.toml}
  {{- if not $values.auth.enabled }}
  - {name: STREAM_REC_HTTP__AUTH, value: "false"}
  {{- else if $hasTokens }}
  - {name: STREAM_REC_HTTP__TOKEN_FILE, value: /etc/stream-rec/tokens/token}
  - {name: STREAM_REC_HTTP__PERSONAL_TOKEN_FILE, value: /etc/stream-rec/tokens/personal-token}
  {{- end }}
  {{- include "stream-rec.kafkaEnv" $values.kafka | indent 2 }}
  {{- with $values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with $values.storage.existingSecret }}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end }}
resources: {{ toJson .resources }}
securityContext: {{ toJson $values.securityContext }}
volumeMounts:
  - {name: stream-rec-settings, mountPath: /etc/stream-rec/settings, readOnly: true}
  - {name: stream-rec-tmp, mountPath: /tmp}
  {{- if eq .role "trainer" }}
  - {name: stream-rec-state, mountPath: /var/lib/stream-rec}
  {{- end }}
  {{- if $hasTokens }}
  - {name: stream-rec-tokens, mountPath: /etc/stream-rec/tokens, readOnly: true}
  {{- end }}
  {{- if $values.kafka.tls.caSecret }}
  - {name: stream-rec-kafka-ca, mountPath: /etc/stream-rec/kafka-ca, readOnly: true}
  {{- end }}
  {{- if $values.kafka.tls.clientSecret }}
  - {name: stream-rec-kafka-client, mountPath: /etc/stream-rec/kafka-client, readOnly: true}
  {{- end }}
{{- end -}}

{{/* Takes .Values.kafka. With nothing set it leaves the protocol to `settings`. */}}
{{- define "stream-rec.kafkaEnv" -}}
{{- $property := "STREAM_REC_SOURCE__KAFKA__PROPERTIES__" -}}
{{- $tls := include "stream-rec.switch" (list .tls.enabled (or .existingSecret .tls.caSecret .tls.clientSecret)) -}}
{{- if .existingSecret }}
- {name: {{ $property }}SECURITY_PROTOCOL, value: {{ if $tls }}SASL_SSL{{ else }}SASL_PLAINTEXT{{ end }}}
- {name: {{ $property }}SASL_MECHANISM, value: {{ .mechanism }}}
{{- range $key := list "username" "password" }}
- name: {{ $property }}SASL_{{ upper $key }}
  valueFrom: {secretKeyRef: {name: {{ quote $.existingSecret }}, key: {{ $key }}}}
{{- end }}
{{- else if $tls }}
- {name: {{ $property }}SECURITY_PROTOCOL, value: SSL}
{{- end }}
{{- if .tls.caSecret }}
- {name: {{ $property }}SSL_CA_LOCATION, value: /etc/stream-rec/kafka-ca/ca.crt}
{{- end }}
{{- if .tls.clientSecret }}
- {name: {{ $property }}SSL_CERTIFICATE_LOCATION, value: /etc/stream-rec/kafka-client/tls.crt}
- {name: {{ $property }}SSL_KEY_LOCATION, value: /etc/stream-rec/kafka-client/tls.key}
{{- end }}
{{- end -}}

{{/* All volumes but stream-rec-state, which is a claim or an emptyDir as the pod's owner chooses. */}}
{{- define "stream-rec.volumes" -}}
- name: stream-rec-settings
  configMap: {name: {{ include "stream-rec.name" . }}}
- name: stream-rec-tmp
  emptyDir: {}
{{- with .Values.kafka.tls.caSecret }}
- name: stream-rec-kafka-ca
  secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
{{- end }}
{{- with .Values.kafka.tls.clientSecret }}
- name: stream-rec-kafka-client
  secret: {secretName: {{ quote . }}}
{{- end }}
{{- end -}}

{{/* Restarts the pod when its settings change. It reloads placements itself. */}}
{{- define "stream-rec.podAnnotations" -}}
stream-rec/settings: {{ toJson (omit .Values.settings "placements") | sha256sum | quote }}
{{- end -}}
