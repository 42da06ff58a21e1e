{{- with include "serin.receivers" . | fromJson }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "serin.fullname" $ }}-receivers
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "serin.labels" $ | nindent 4 }}
data:
  {{- range $name, $value := . }}
  {{ $name }}: {{ b64enc $value }}
  {{- end }}
{{- end }}
