{{- if .Values.tester.enabled }}
{{- $tester := .Values.tester }}
{{- $name := $tester.name | default (print (include "serin.fullname" . | trunc 56 | trimSuffix "-") "-tester") }}
{{- $namespace := $tester.namespace | default .Release.Namespace }}
{{- $selector := dict "app.kubernetes.io/name" "serin-tester" "app.kubernetes.io/instance" .Release.Name }}
{{- $labels := merge (dict) $selector (include "serin.labels" . | fromYaml) }}
{{- $metadata := dict "name" $name "namespace" $namespace "labels" $labels }}
{{- $destinations := $tester.allowedDestinations | default .Values.allowedDestinations }}
{{- $volumes := append $tester.additionalVolumes (dict "name" "tmp" "emptyDir" (dict "sizeLimit" "256Mi")) }}
{{- $mounts := append $tester.additionalVolumeMounts (dict "name" "tmp" "mountPath" "/tmp") }}
{{- with $tester.secretName }}
{{- $volumes = append $volumes (dict "name" "credentials" "secret" (dict "secretName" .)) }}
{{- $mounts = append $mounts (dict "name" "credentials" "mountPath" "/etc/serin/credentials" "readOnly" true) }}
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
  # Gates and running tasks live in memory, so two pods would disagree.
  replicas: 1
  strategy: { type: Recreate }
  selector: { matchLabels: {{ toJson $selector }} }
  template:
    metadata:
      labels: {{ include "serin.strings" (list $labels $tester.podLabels) }}
      annotations: {{ include "serin.strings" (list $tester.podAnnotations) }}
    spec:
      serviceAccountName: {{ quote $name }}
      # The pod's first process then collects the children that a killed shell leaves.
      shareProcessNamespace: {{ $tester.allowShell }}
      {{- include "serin.pod" . | nindent 6 }}
      volumes: {{ toJson $volumes }}
      containers:
        - name: tester
          {{- include "serin.container" (dict "root" . "resources" $tester.resources "image" $tester.image) | nindent 10 }}
          env: {{ prepend $tester.env (dict "name" "HOME" "value" "/tmp") | toJson }}
          volumeMounts: {{ toJson $mounts }}
          args:
            - tester
            - --port=8080
            - --log-level={{ .Values.logLevel | default "info" }}
            - --timeout={{ $tester.timeout }}
            - --max-rate={{ int $tester.maxRate }}
            - --max-tasks={{ int $tester.maxTasks }}
            {{- if $tester.allowShell }}
            - --allow-shell
            {{- end }}
            {{- if $tester.secretName }}
            - --credentials=/etc/serin/credentials
            {{- end }}
            {{- with $tester.namespaceRegexp }}
            - {{ print "--namespace-regexp=" . | quote }}
            {{- end }}
            {{- with $destinations }}
            - {{ print "--allowed-destinations=" (join "," .) | quote }}
            {{- end }}
          ports: [{ name: http, containerPort: 8080 }]
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            initialDelaySeconds: 10
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
{{- if $tester.networkPolicy.enabled }}
{{- $controller := dict
  "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" .Release.Namespace))
  "podSelector" (dict "matchLabels" (include "serin.selector" . | fromYaml)) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ toJson $metadata }}
spec:
  podSelector: { matchLabels: {{ toJson $selector }} }
  ingress: [{ from: {{ prepend $tester.networkPolicy.from $controller | toJson }} }]
  {{- with $tester.networkPolicy.egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
{{- if .Values.rbac.create }}
{{- range include "serin.namespaces" . | splitList "," }}
{{ include "serin.role" (dict "root" $ "name" (print (include "serin.globalName" $) ".tester") "namespace" . "account" $metadata) }}
rules:
  # To stop load when its rollout ends, and to tell which release an approval is for.
  - apiGroups: [flagger.app]
    resources: [canaries]
    verbs: [get]
{{- end }}
{{- end }}
{{- end }}
