{{/* docs/security.md gives the reason for each rule. An empty namespace is the whole cluster. */}}
{{- define "serin.role" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" .name "labels" (include "serin.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }} }
subjects:
  - kind: ServiceAccount
    name: {{ (.account).name | default (include "serin.serviceAccount" .root) | quote }}
    namespace: {{ (.account).namespace | default .root.Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
{{- end }}

{{- define "serin.leaseRule" }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
{{- end }}

{{- define "serin.clusterPolicyRules" }}
  - apiGroups: [serin.flagger.app]
    resources: [clusterrolloutpolicies]
    verbs: [list, watch]
  - apiGroups: [serin.flagger.app]
    resources: [clusterrolloutpolicies/status]
    verbs: [patch]
  # For a namespaceSelector.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
{{- end }}

{{- if .Values.rbac.create }}
{{- $name := include "serin.globalName" . }}
{{- $elects := .Values.leaderElection.enabled }}
{{- if and $elects (not .Values.namespace) }}
{{ include "serin.role" (dict "root" . "name" (print $name ".lease") "namespace" .Release.Namespace) }}
rules:
  {{- include "serin.leaseRule" . }}
{{- end }}
{{- if and .Values.policies.enabled .Values.policies.clusterWide (include "serin.namespaces" .) }}
{{ include "serin.role" (dict "root" . "name" (print $name ".policies") "namespace" "") }}
rules:
  {{- include "serin.clusterPolicyRules" . }}
  # The places that other installations hold.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
{{- end }}
{{- range $namespace := include "serin.namespaces" . | splitList "," }}
{{ include "serin.role" (dict "root" $ "name" $name "namespace" $namespace) }}
rules:
  {{- if and $elects $namespace (eq $namespace $.Values.namespace) }}
  {{- include "serin.leaseRule" $ }}
  {{- end }}
  # Patch sets the finalizer and the restore point. Delete only changes a deletion that is under
  # way, so that what serves is not collected with a Canary that Serin could not take over.
  - apiGroups: [flagger.app]
    resources: [canaries]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [flagger.app]
    resources: [canaries/status]
    verbs: [patch]
  # Some clusters ask for this before an owner reference may block the owner's deletion.
  - apiGroups: [flagger.app]
    resources: [canaries/finalizers]
    verbs: [update]
  - apiGroups: [flagger.app]
    resources: [metrictemplates]
    verbs: [get, list, watch]
  - apiGroups: [serin.flagger.app]
    resources: [rollouttemplates]
    verbs: [get, list, watch]
  - apiGroups: [flagger.app]
    resources: [alertproviders]
    verbs: [get]
  # For MetricTemplates of type externalmetrics. Each metric is a resource.
  - apiGroups: [external.metrics.k8s.io]
    resources: ["*"]
    verbs: [list]
  # The primary, and the replica counts of both sides.
  - apiGroups: [apps]
    resources: [deployments, daemonsets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [deployments/scale]
    verbs: [patch]
  # These are released in place: a StatefulSet by its partition, a Knative Service by its traffic.
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [serving.knative.dev]
    resources: [services]
    verbs: [get, list, watch, patch]
  - apiGroups: [serving.knative.dev]
    resources: [revisions]
    verbs: [get, list, watch]
  # A Deployment that is released in place goes back to a revision by its ReplicaSets.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get, list, watch, create, patch, delete]
  # Why pods are not ready. Delete renews pods that hold old config and cannot be scaled to zero.
  # Patch labels the pods behind the Service of provider replicas.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch, delete]
  # A StatefulSet's rollback keeps to its disruption budget.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # Snapshots of revisions, and records of rollouts. Some snapshots that version 0.1 stored cannot
  # be patched, only updated.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, list, watch, create, update, patch, delete]
  # Tracked config, the primary's copies of it, and the credentials of metrics, alerts and hooks.
  # Some clusters ask for delete before an object's owners may change, here and on the kinds below.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  # A side gets its first traffic once its Service lists a ready pod.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch, create, patch, delete]
  # The primary's copy, and the annotation that pauses the target's.
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [get, list, watch, create, patch, delete]
  # Routes. A kind is watched only once a Canary needs it.
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, grpcroutes]
    verbs: [get, list, watch, create, patch, delete]
  # To name a Gateway that is missing, and to refuse a filter that its class lacks.
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways, listenersets{{ if not $namespace }}, gatewayclasses{{ end }}]
    verbs: [get, list, watch]
  - apiGroups: [networking.istio.io]
    resources: [virtualservices, destinationrules]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [traefik.io]
    resources: [traefikservices]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [projectcontour.io]
    resources: [httpproxies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [gateway.solo.io]
    resources: [routetables]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [gloo.solo.io]
    resources: [upstreams]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apisix.apache.org]
    resources: [apisixroutes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [split.smi-spec.io]
    resources: [trafficsplits]
    verbs: [get, list, watch, create, patch, delete]
  {{- if not $namespace }}
  - apiGroups: [kuma.io]
    resources: [trafficroutes]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
  {{- if $.Values.policies.enabled }}
  - apiGroups: [serin.flagger.app]
    resources: [rolloutpolicies]
    verbs: [list, watch]
  - apiGroups: [serin.flagger.app]
    resources: [rolloutpolicies/status]
    verbs: [patch]
  # A rollout under a cap or in a group has a Lease beside its Canary.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, update, delete]
  {{- if not $namespace }}
  {{- include "serin.clusterPolicyRules" $ }}
  {{- end }}
  {{- end }}
  {{- if $.Values.jobHooks.enabled }}
  # Hooks with a jobRef. Patch stops a Job at its timeout.
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, create, patch, delete]
  {{- end }}
  {{- if or $.Values.jobHooks.enabled ($.Values.records).crashLogs ($.Values.guard).readLogs }}
  # Why a hook's Job failed, the last lines of a crashed container for a rollout's record, and guard.logs.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  {{- end }}
  # To name the objects that select the target's pods and not the primary's, or name its Service and not the sides'.
  {{- range $group, $resources := dict
    "networking.k8s.io" "networkpolicies"
    "policy" "poddisruptionbudgets"
    "monitoring.coreos.com" "podmonitors"
    "monitoring.googleapis.com" "podmonitorings"
    "cilium.io" "ciliumnetworkpolicies"
    "security.istio.io" "authorizationpolicies, peerauthentications, requestauthentications"
    "policy.linkerd.io" "servers"
    "linkerd.io" "serviceprofiles"
    "gateway.networking.k8s.io" "backendtlspolicies"
    "networking.gke.io" "healthcheckpolicies, gcpbackendpolicies"
    "gateway.k8s.aws" "targetgroupconfigurations"
    "gateway.kgateway.dev" "backendconfigpolicies"
    "gateway.nginx.org" "upstreamsettingspolicies" }}
  - apiGroups: [{{ $group }}]
    resources: [{{ $resources }}]
    verbs: [list, watch]
  {{- end }}
  # Only a pod's Events tell of failing probes and mounts.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
{{- end }}
{{- end }}
