{{- define "serin.dashboardName" -}}
{{ include "serin.fullname" . | trunc 53 | trimSuffix "-" }}-dashboard
{{- end }}

{{- if .Values.dashboard.enabled }}
{{- $dashboard := .Values.dashboard }}
{{- $oidc := $dashboard.oidc }}
{{- $name := include "serin.dashboardName" . }}
{{- $selector := dict "app.kubernetes.io/name" "serin-dashboard" "app.kubernetes.io/instance" .Release.Name }}
{{- $labels := merge (dict) $selector (include "serin.labels" . | fromYaml) }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels }}
{{- $args := list "dashboard" "--sign-in" "--port=8080" (print "--log-level=" (.Values.logLevel | default "info")) }}
{{- with include "serin.namespaces" . }}{{ $args = append $args (print "--namespaces=" .) }}{{ end }}
{{- with .Values.clusterName }}{{ $args = append $args (print "--cluster-name=" .) }}{{ end }}
{{- with $dashboard.url }}{{ $args = append $args (print "--url=" .) }}{{ end }}
{{- if $dashboard.readOnly }}{{ $args = append $args "--read-only" }}{{ end }}
{{- if $dashboard.allowAnonymous }}{{ $args = append $args "--allow-anonymous" }}{{ end }}
{{- if or $oidc.issuer $oidc.clientId }}
{{- $_ := required "dashboard.url is required with dashboard.oidc, because the provider sends browsers back to it" $dashboard.url }}
{{- $args = append $args (print "--oidc-issuer=" (required "dashboard.oidc.issuer is required with a clientId" $oidc.issuer)) }}
{{- $args = append $args (print "--oidc-client-id=" (required "dashboard.oidc.clientId is required with an issuer" $oidc.clientId)) }}
{{- $args = append $args (print "--oidc-scopes=" (prepend $oidc.scopes "openid" | join ",")) }}
{{- range $name, $value := $oidc.parameters }}{{ $args = append $args (print "--oidc-parameter=" $name "=" $value) }}{{ end }}
{{- if $oidc.sendAccessToken }}{{ $args = append $args "--oidc-send-access-token" }}{{ end }}
{{- end }}
{{- $env := $dashboard.env }}
{{- with $oidc.secretName }}
{{- $env = append $env (dict "name" "SERIN_OIDC_CLIENT_SECRET" "valueFrom" (dict "secretKeyRef" (dict "name" . "key" "clientSecret"))) }}
{{- end }}
{{- if $oidc.caConfigMap }}
{{- $env = append $env (dict "name" "SSL_CERT_FILE" "value" "/etc/serin/oidc/ca.crt") }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
---
apiVersion: v1
kind: Service
metadata: {{ toJson $metadata }}
spec:
  selector: {{ toJson $selector }}
  ports: [{ name: http, port: 80, targetPort: http }]
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ toJson $metadata }}
spec:
  # Sessions live in memory, so a second pod would not know who is signed in.
  replicas: 1
  selector: { matchLabels: {{ toJson $selector }} }
  template:
    metadata:
      labels: {{ include "serin.strings" (list $labels $dashboard.podLabels) }}
      annotations: {{ include "serin.strings" (list $dashboard.podAnnotations) }}
    spec:
      serviceAccountName: {{ quote $name }}
      {{- include "serin.pod" . | nindent 6 }}
      {{- with $oidc.caConfigMap }}
      volumes: [{ name: oidc, configMap: { name: {{ quote . }} } }]
      {{- end }}
      containers:
        - name: dashboard
          {{- include "serin.container" (dict "root" . "resources" $dashboard.resources) | nindent 10 }}
          args: {{ toJson $args }}
          env: {{ toJson $env }}
          {{- if $oidc.caConfigMap }}
          volumeMounts: [{ name: oidc, mountPath: /etc/serin/oidc, readOnly: true }]
          {{- end }}
          ports: [{ name: http, containerPort: 8080 }]
          livenessProbe:
            httpGet: { path: /-/healthz, port: http }
            timeoutSeconds: 5
            initialDelaySeconds: 10
          readinessProbe:
            httpGet: { path: /-/healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
{{- if .Values.rbac.create }}
{{- range include "serin.namespaces" . | splitList "," }}
{{ include "serin.role" (dict "root" $ "name" (print (include "serin.globalName" $) ".dashboard") "namespace" . "account" $metadata) }}
rules:
  # All else, and every write, is done with the visitor's own token.
  - apiGroups: [flagger.app]
    resources: [canaries]
    verbs: [list, watch]
{{- end }}
{{- end }}
{{- end }}
