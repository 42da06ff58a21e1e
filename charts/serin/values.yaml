image:
  # Required. docs/install.md shows how to build an image and push it.
  repository: ""
  # Empty means the chart's appVersion.
  tag: ""
  # Such as sha256:4f2a... It is used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # The name of a Secret in the release's namespace.
  pullSecret: ""

# The router of a Canary without spec.provider. Empty means istio.
meshProvider: ""
# The ingressClassName of Contour's HTTPProxies.
ingressClass: ""
# The prefix of NGINX's annotations. Empty means nginx.ingress.kubernetes.io.
ingressAnnotationsPrefix: ""
# The Prometheus of built-in metrics and inline queries, for a Canary without spec.metricsServer.
# Empty means that each Canary with such metrics must name its own.
metricsServer: http://prometheus:9090
linkerdAuthPolicy:
  # Put the controller into Linkerd's mesh, and let it query the Prometheus of Linkerd Viz in this namespace.
  create: false
  namespace: linkerd-viz
# Manage only this namespace, under a Role. Empty means every namespace, under a ClusterRole.
namespace: ""
# The same for several namespaces, with a Role in each.
namespaces: []
# Manage only the Canaries with these labels, such as shard=a.
selector: ""
logLevel: info
# More arguments for `serin run`. The chart refuses a flag that it sets itself.
extraArgs: []

# The labels that may tell a workload's pods from its primary's. Empty means app,name,app.kubernetes.io/name.
selectorLabels: ""
# The starts of the label keys that the primary and config copies take, with commas between; * for all.
includeLabelPrefix: ""
configTracking:
  enabled: true
# Refuse a templateRef, providerRef or upstreamRef to another namespace.
noCrossNamespaceRefs: false
# Call only these addresses, CIDRs, hosts and *.domains. Empty means all but link-local ones.
allowedDestinations: []
# The clouds, aws and google, in which a MetricTemplate without a key may use the controller's own identity.
cloudIdentity: []
jobHooks:
  # Give the controller the roles that a hook with a jobRef needs.
  enabled: false
records:
  # Keep the last lines of a crashed container's log in the rollout's record, which a namespace's
  # viewers can read. This lets the controller read the logs of pods.
  crashLogs: false
guard:
  # Let analysis.guard.logs read the logs of a Canary's pods. Its status, which a namespace's viewers
  # can read, then quotes an error line.
  readLogs: false
controlplane:
  # A Secret with the kubeconfig of the cluster that has the routes, if that is another.
  kubeconfig: { secretName: "", key: kubeconfig }

leaderElection:
  # The highly available setting: a standby on another node, and a disruption budget.
  enabled: false
  replicaCount: 2
podDisruptionBudget:
  # There is one whenever there is a standby, unless you set enabled: false here.
  minAvailable: 1

# The server that sends load, runs checks and holds gates for hooks. See docs/testing.md.
tester:
  enabled: false
  # Of its Service. Set both to those of Flagger's load tester to keep your hooks' URLs.
  # Empty means the release's name with -tester, in the release's namespace.
  name: ""
  namespace: ""
  # Run any command that a caller sends. The image must have its tools.
  allowShell: false
  # Empty means the controller's.
  image: { repository: "", tag: "", digest: "" }
  # A Secret in the tester's namespace, whose token or signingKey callers must use.
  secretName: ""
  namespaceRegexp: ""
  # Empty means the controller's list.
  allowedDestinations: []
  timeout: 1h
  maxRate: 5000
  maxTasks: 100
  networkPolicy:
    enabled: true
    # Who may call it beside the controller, as peers of a NetworkPolicy.
    from: []
    # Egress rules. Empty allows all. Rules must let it reach DNS and the API server too.
    egress: []
  resources:
    requests: { cpu: 50m, memory: 32Mi }
    limits: { memory: 512Mi }
  env: []
  podLabels: {}
  podAnnotations: {}
  additionalVolumes: []
  additionalVolumeMounts: []

# Web pages for the people who follow releases. See docs/dashboard.md.
dashboard:
  enabled: false
  # The address at which browsers reach it, such as https://serin.example.com. Alerts link to it.
  url: ""
  # Offer no commands to anyone.
  readOnly: false
  # Let anyone who reaches it look at every Canary without signing in.
  allowAnonymous: false
  # Visitors can always sign in with a Kubernetes token. This adds a provider that the API server trusts.
  oidc:
    issuer: ""
    clientId: ""
    # A Secret with the key clientSecret. Empty means that the client is a public one.
    secretName: ""
    # A ConfigMap with the key ca.crt, if a private authority signed the provider's certificate.
    caConfigMap: ""
    scopes: [email, profile]
    # For the provider's sign-in page, such as { access_type: offline } for Google.
    parameters: {}
    # Send the API server the access token in place of the ID token, as AKS needs.
    sendAccessToken: false
  resources:
    requests: { cpu: 50m, memory: 32Mi }
    limits: { memory: 512Mi }
  env: []
  podLabels: {}
  podAnnotations: {}

# These hear of the Canaries that name no receiver. The chart keeps the URLs in a Secret.
slack: { url: "", proxyUrl: "", channel: "", user: flagger }
msteams: { url: "", proxyUrl: "" }
eventWebhook: ""
# Named in each alert.
clusterName: ""

# These three need the Prometheus Operator.
serviceMonitor: { enabled: false, namespace: "", interval: 15s, labels: {} }
podMonitor: { enabled: false, namespace: "", interval: 15s, additionalLabels: {} }
prometheusRule: { enabled: false, labels: {} }
# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels: { grafana_dashboard: "1" }

# The limit of a confirm-traffic-increase or confirm-promotion gate that sets none.
gateDeadline: 1h
# The limit of a confirm-rollout gate that sets none.
startGateDeadline: 168h
# The limit on a whole rollout of a Canary without spec.rolloutDeadline. Empty means none.
rolloutDeadline: ""
# Let a gate's timeout bound each request, as in Flagger, and not the whole wait.
gateTimeoutPerRequest: false

crd:
  # Install or update the CRDs with a Job, before each install and upgrade.
  apply: true

policies:
  # The roles for rollout policies. Without them, the controller ignores all policies.
  enabled: true
  # A controller that is confined to namespaces needs this ClusterRole to obey ClusterRolloutPolicies.
  clusterWide: false

rbac:
  create: true

serviceAccount:
  create: true
  name: ""
  annotations: {}

# The controller uses almost no processor time. But on a busy node the request is its share, and with
# a small one it acts on deadlines seconds late.
resources:
  requests: { cpu: 100m, memory: 32Mi }
  limits: { memory: 512Mi }

# For every pod of the chart.
podSecurityContext: {}
# For every container of the chart.
securityContext:
  enabled: true
  context:
    runAsNonRoot: true
    runAsUser: 10001
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities: { drop: [ALL] }
    seccompProfile: { type: RuntimeDefault }

nameOverride: ""
fullnameOverride: ""
env: []
podAnnotations: { prometheus.io/scrape: "true", prometheus.io/port: "8080" }
podLabels: {}
deploymentLabels: {}
# Of the controller's Deployment.
annotations: {}
podPriorityClassName: ""
nodeSelector: {}
tolerations: []
# These two may hold templates, such as '{{ .Release.Name }}'.
# Without an affinity, a standby prefers a node that has no other controller.
affinity: {}
# A constraint without a labelSelector counts the pods of its own Deployment.
topologySpreadConstraints: []
additionalVolumes: []
additionalVolumeMounts: []
