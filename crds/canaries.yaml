---
# Generated from src/api by `UPDATE_CRDS=1 cargo test --test crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: canaries.flagger.app
spec:
  group: flagger.app
  names:
    categories:
    - all
    kind: Canary
    listKind: CanaryList
    plural: canaries
    singular: canary
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Status
      type: string
    - jsonPath: .status.canaryWeight
      name: Weight
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.waiting.deadline
      name: Deadline
      type: string
    - jsonPath: .status.endsBy
      name: EndsBy
      priority: 1
      type: string
    - jsonPath: .spec.suspend
      name: Suspended
      priority: 1
      type: boolean
    - jsonPath: .status.failedChecks
      name: FailedChecks
      priority: 1
      type: string
    - jsonPath: .spec.analysis.interval
      name: Interval
      priority: 1
      type: string
    - jsonPath: .spec.analysis.templateRef.name
      name: Template
      priority: 1
      type: string
    - jsonPath: .spec.analysis.mirror
      name: Mirror
      priority: 1
      type: boolean
    - jsonPath: .spec.analysis.stepWeight
      name: StepWeight
      priority: 1
      type: string
    - jsonPath: .spec.analysis.stepWeights
      name: StepWeights
      priority: 1
      type: string
    - jsonPath: .spec.analysis.maxWeight
      name: MaxWeight
      priority: 1
      type: string
    - jsonPath: .status.lastTransitionTime
      name: LastTransitionTime
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          Releases each new revision of a workload step by step, and promotes it or rolls
          it back.
        properties:
          spec:
            description: >-
              The workload to release, how traffic reaches it, and how a new revision is
              judged.
            properties:
              analysis:
                description: The steps of a rollout and the checks that it must pass.
                properties:
                  afterPromotion:
                    description: Goes on judging a revision for a while after it is promoted.
                    properties:
                      duration:
                        description: How long the watch lasts. Defaults to 30m.
                        pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$
                        type: string
                      onFailure:
                        description: >-
                          undo (the default) puts the revision before back. alert only fails the Canary,
                          and alerts.
                        enum:
                        - undo
                        - alert
                        type: string
                    type: object
                  alerts:
                    description: Where to send notifications about this Canary.
                    items:
                      description: A receiver of notifications.
                      properties:
                        name:
                          description: A name for this entry.
                          type: string
                        providerRef:
                          description: The AlertProvider to send to.
                          properties:
                            name:
                              description: The object's name.
                              type: string
                            namespace:
                              description: The object's namespace. Defaults to the Canary's.
                              type: string
                          required:
                          - name
                          type: object
                        severity:
                          description: The lowest severity that is sent. Without one, nothing is.
                          enum:
                          - ""
                          - info
                          - warn
                          - error
                          type: string
                      required:
                      - name
                      - providerRef
                      type: object
                    type: array
                  canaryReadyThreshold:
                    description: The percentage of the canary's pods that must be available. Defaults to 100.
                    format: int64
                    type: integer
                  counters:
                    description: Where the metrics server has each side's requests, for minRequests and guard.
                    properties:
                      durations:
                        description: Selects the buckets of a histogram of durations.
                        type: string
                      errors:
                        description: Selects the counters of failed requests.
                        type: string
                      lag:
                        description: >-
                          How long a scrape takes to be readable. Defaults to 5s; raise it for remote
                          storage.
                        pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$
                        type: string
                      requests:
                        description: >-
                          Selects the counters of all requests. If it is set, the other two have no
                          default.
                        type: string
                    type: object
                  drain:
                    description: >-
                      How long a side keeps its pods after it has lost its traffic. Defaults to
                      interval, at most 30s.
                    pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$
                    type: string
                  fastRollback:
                    description: >-
                      Lets a return to one of the last three promoted revisions skip the steps, gates
                      and policies, unless that revision has been undone since.
                    type: boolean
                  guard:
                    description: >-
                      Compares the canary with the primary, and brakes and rolls back one that is
                      worse. An empty object gives the defaults.
                    properties:
                      advanceEarly:
                        description: >-
                          Runs a step's checks before its interval is over, once the canary is shown to
                          be within the tolerance.
                        type: boolean
                      by:
                        description: >-
                          A label of the counters, such as path. Errors are compared for each of its
                          values too.
                        type: string
                      latency:
                        description: >-
                          report (the default) only shows that the canary is slower. enforce also holds
                          and rolls back.
                        enum:
                        - enforce
                        - report
                        type: string
                      logs:
                        description: "enforce or report: looks for kinds of error lines that only the canary's pods keep writing. The controller must run with --read-logs."
                        enum:
                        - enforce
                        - report
                        type: string
                      look:
                        description: The time between comparisons. Defaults to 15s.
                        pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$
                        type: string
                      memory:
                        description: "enforce or report: looks for memory that keeps growing on the canary and not on the primary."
                        enum:
                        - enforce
                        - report
                        type: string
                      mode:
                        description: >-
                          enforce (the default) brakes, holds and rolls back. report changes nothing, and
                          says what it would have done.
                        enum:
                        - enforce
                        - report
                        type: string
                      patience:
                        description: >-
                          For how long the canary must be worse, at least, to be rolled back. Defaults to
                          2m.
                        pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$
                        type: string
                      tolerance:
                        description: How much worse than the primary the canary may be.
                        properties:
                          errorPoints:
                            description: The percentage points for errors. Defaults to 0.1.
                            format: double
                            type: number
                          ratio:
                            description: At least 1. Defaults to 1.5.
                            format: double
                            type: number
                          slowPoints:
                            description: >-
                              The percentage points for requests that are slower than a bucket of the
                              histogram. Defaults to 1.
                            format: double
                            type: number
                        type: object
                    type: object
                  interval:
                    description: The time between checks, such as 30s, 5m or 1h. At least 1s; defaults to 1m.
                    pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$
                    type: string
                  iterations:
                    description: The number of passed checks that a blue/green or A/B rollout needs.
                    format: int64
                    type: integer
                  match:
                    description: >-
                      The requests that an A/B test sends to the canary. A request needs to meet one
                      entry.
                    items:
                      description: Conditions that a request must all meet to reach the canary.
                      properties:
                        headers:
                          additionalProperties:
                            description: One condition on a header's value.
                            maxProperties: 1
                            properties:
                              exact:
                                description: The value equals this text.
                                type: string
                              prefix:
                                description: The value starts with this text.
                                type: string
                              regex:
                                description: The value matches this regular expression.
                                type: string
                              suffix:
                                description: The value ends with this text.
                                type: string
                            type: object
                          description: Conditions on request headers, by name.
                          type: object
                        queryParams:
                          additionalProperties:
                            description: One condition on a text.
                            maxProperties: 1
                            properties:
                              exact:
                                description: The text equals this one.
                                type: string
                              prefix:
                                description: The text starts with this one.
                                type: string
                              regex:
                                description: The text matches this regular expression.
                                type: string
                            type: object
                          description: Conditions on query parameters, by name.
                          type: object
                        sourceLabels:
                          additionalProperties:
                            type: string
                          description: Labels of the calling workload. Istio only.
                          type: object
                      type: object
                    type: array
                  maxWeight:
                    description: >-
                      With stepWeight, the canary weight at or above which the revision is promoted.
                      Defaults to 100.
                    format: int64
                    type: integer
                  metrics:
                    description: The metrics that must be within bounds at each check.
                    items:
                      description: A metric and its bounds.
                      properties:
                        compare:
                          description: >-
                            Runs the query for both sides, and fails a canary that stays worse than the
                            primary. The metric then has no fixed limit unless it states one. The query must use
                            side or workload.
                          properties:
                            plus:
                              description: What is allowed on top of that, in the metric's unit. Defaults to 0.
                              format: double
                              type: number
                            ratio:
                              description: The factor by which it may be worse. At least 1; defaults to 1.2.
                              format: double
                              type: number
                            worseIf:
                              description: "Which values are the bad ones: higher (the default) or lower."
                              enum:
                              - higher
                              - lower
                              type: string
                          type: object
                        interval:
                          description: >-
                            The window that the query looks back over. Defaults to 1m. Graphite's spelling,
                            such as 1min, is taken too.
                          pattern: >-
                            ^((([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+|[0-9]+(sec|seconds?|min|minutes?|hours?|d|days?))$
                          type: string
                        mode:
                          description: "What a failure does: enforce (the default) counts a failed check, hold waits for a person's approval, and report only shows it."
                          enum:
                          - enforce
                          - hold
                          - report
                          type: string
                        name:
                          description: >-
                            The name shown in status. request-success-rate (percent) and request-duration
                            (milliseconds) also select a built-in query.
                          type: string
                        noDataDeadline:
                          description: >-
                            How long this metric may have no data. Takes precedence over
                            analysis.noDataDeadline.
                          pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$
                          type: string
                        onNoData:
                          description: "What an empty or NaN answer means: wait (the default) holds the weight until noDataDeadline, pass counts as within bounds, and fail is a failed check."
                          enum:
                          - wait
                          - pass
                          - fail
                          type: string
                        query:
                          description: "Deprecated: use templateRef. A PromQL template that is sent to the metrics server."
                          type: string
                        templateRef:
                          description: The MetricTemplate that holds the query and its backend.
                          properties:
                            name:
                              description: The object's name.
                              type: string
                            namespace:
                              description: The object's namespace. Defaults to the Canary's.
                              type: string
                          required:
                          - name
                          type: object
                        templateVariables:
                          additionalProperties:
                            type: string
                          description: Values that the query template reads as variables.
                          type: object
                        threshold:
                          description: "Deprecated: use thresholdRange. The lowest passing value of request-success-rate, and the highest of any other metric."
                          format: double
                          type: number
                        thresholdRange:
                          description: The values that pass, both ends included.
                          properties:
                            max:
                              description: The highest value that passes. No upper bound if unset.
                              format: double
                              type: number
                            min:
                              description: The lowest value that passes. No lower bound if unset.
                              format: double
                              type: number
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  minRequests:
                    description: >-
                      The requests that the canary must serve in each step. Until it has, the step is
                      held, and after noDataDeadline the rollout fails with NotEnoughTraffic.
                    format: int64
                    type: integer
                  mirror:
                    description: Sends the canary a copy of the requests and discards its responses.
                    type: boolean
                  mirrorWeight:
                    description: The percentage of requests that mirror copies. Defaults to all.
                    format: int64
                    type: integer
                  noDataDeadline:
                    description: >-
                      How long a metric may have no data before the rollout fails with NoData.
                      Defaults to the longer of threshold times interval, and the metric's window plus 2m.
                    pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$
                    type: string
                  primaryReadyThreshold:
                    description: The percentage of the primary's pods that must be available. Defaults to 100.
                    format: int64
                    type: integer
                  sessionAffinity:
                    description: Keeps a client on the side that first served it, by cookie.
                    properties:
                      cookieName:
                        description: The name of the cookie that pins a client to the canary.
                        type: string
                      domain:
                        description: The cookie's Domain attribute.
                        type: string
                      httpOnly:
                        description: Sets the cookie's HttpOnly attribute.
                        type: boolean
                      maxAge:
                        default: 86400
                        description: The lifetime of the canary cookie, in seconds.
                        format: int64
                        type: integer
                      partitioned:
                        description: Sets the cookie's Partitioned attribute.
                        type: boolean
                      path:
                        description: The cookie's Path attribute.
                        type: string
                      primaryCookieName:
                        description: >-
                          The name of the cookie that pins a client to the primary for one interval.
                          Without it, the cookie is `<cookieName>-primary`, and pins a client until the weight
                          changes.
                        type: string
                      sameSite:
                        description: The cookie's SameSite attribute.
                        enum:
                        - Strict
                        - Lax
                        - None
                        type: string
                      secure:
                        description: Sets the cookie's Secure attribute.
                        type: boolean
                    required:
                    - cookieName
                    type: object
                  stepWeight:
                    description: The percentage of traffic that each step adds to the canary.
                    format: int64
                    type: integer
                  stepWeightPromotion:
                    description: >-
                      The percentage of traffic that returns to the promoted primary each interval.
                      By default all of it returns at once.
                    format: int64
                    type: integer
                  stepWeights:
                    description: >-
                      The canary's weight at each step, never falling. Use it instead of stepWeight
                      and maxWeight.
                    items:
                      format: int64
                      type: integer
                    maxItems: 100
                    type: array
                  steps:
                    description: >-
                      The steps, each a whole state. stepWeight, stepWeights, iterations, match and
                      mirror are shorthand for such a list, and cannot stand beside it.
                    items:
                      description: One state of a rollout. It inherits nothing from the step before.
                      properties:
                        approval:
                          description: >-
                            Ends the step at a gate that `serin approve` opens. An empty object gives the
                            defaults.
                          properties:
                            deadline:
                              description: The limit on the wait. Defaults to the controller's --gate-deadline.
                              pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$
                              type: string
                            onDeadline:
                              description: "What happens when the wait expires: rollback (the default) or proceed."
                              enum:
                              - rollback
                              - proceed
                              type: string
                          type: object
                        checks:
                          description: >-
                            The names of webhooks and metrics. One that any step names runs only in the
                            steps that do.
                          items:
                            type: string
                          type: array
                        duration:
                          description: >-
                            How long the step lasts at least. Defaults to analysis.interval, at which
                            checks run throughout.
                          pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$
                          type: string
                        match:
                          description: The requests that all go to the canary. A request needs to meet one entry.
                          items:
                            description: Conditions that a request must all meet to reach the canary.
                            properties:
                              headers:
                                additionalProperties:
                                  description: One condition on a header's value.
                                  maxProperties: 1
                                  properties:
                                    exact:
                                      description: The value equals this text.
                                      type: string
                                    prefix:
                                      description: The value starts with this text.
                                      type: string
                                    regex:
                                      description: The value matches this regular expression.
                                      type: string
                                    suffix:
                                      description: The value ends with this text.
                                      type: string
                                  type: object
                                description: Conditions on request headers, by name.
                                type: object
                              queryParams:
                                additionalProperties:
                                  description: One condition on a text.
                                  maxProperties: 1
                                  properties:
                                    exact:
                                      description: The text equals this one.
                                      type: string
                                    prefix:
                                      description: The text starts with this one.
                                      type: string
                                    regex:
                                      description: The text matches this regular expression.
                                      type: string
                                  type: object
                                description: Conditions on query parameters, by name.
                                type: object
                              sourceLabels:
                                additionalProperties:
                                  type: string
                                description: Labels of the calling workload. Istio only.
                                type: object
                            type: object
                          type: array
                        mirror:
                          description: >-
                            Sends the canary copies of requests, as many as analysis.mirrorWeight says, and
                            no others.
                          type: boolean
                        name:
                          description: What status, reports, alerts and hooks call it.
                          maxLength: 63
                          type: string
                        replicas:
                          description: >-
                            The canary's pods. By default it has enough for all the requests that the step
                            can give it.
                          format: int64
                          minimum: 1.0
                          type: integer
                        weight:
                          description: The canary's percentage of the requests that do not meet match. Defaults to 0.
                          format: int64
                          maximum: 100.0
                          minimum: 0.0
                          type: integer
                      type: object
                      x-kubernetes-validations:
                      - message: "sends the canary nothing, since a step inherits nothing from the one before; set weight, match or mirror, or write weight: 0 beside its approval or checks"
                        rule: >-
                          self.?weight.orValue(0) > 0 || has(self.match) && size(self.match) > 0 ||
                          self.?mirror.orValue(false) || has(self.replicas) || has(self.weight) &&
                          (has(self.approval) || has(self.checks))
                    maxItems: 100
                    minItems: 1
                    type: array
                  templateRef:
                    description: >-
                      A RolloutTemplate that gives every field which is not set here. Metrics,
                      webhooks and alerts merge by name. A rollout keeps the template as it was at its start.
                    properties:
                      name:
                        description: The object's name.
                        type: string
                      namespace:
                        description: The object's namespace. Defaults to the Canary's.
                        type: string
                    required:
                    - name
                    type: object
                  threshold:
                    description: >-
                      The number of failed checks, counted over the whole rollout, that rolls it
                      back. Defaults to 1.
                    format: int64
                    type: integer
                  webhooks:
                    description: HTTP endpoints that gate, test or observe the rollout.
                    items:
                      description: An HTTP endpoint that is called with a JSON description of the rollout.
                      properties:
                        deadline:
                          description: >-
                            On a confirm-* hook, the limit on the whole wait. Takes precedence over timeout
                            and the controller's defaults.
                          pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$
                          type: string
                        disableTLS:
                          description: Accepts any server certificate.
                          type: boolean
                        jobRef:
                          description: "In place of url: a suspended CronJob in the Canary's namespace. Each call runs its template as a Job, which passes if it completes within timeout, by default 5m."
                          properties:
                            name:
                              description: The CronJob's name.
                              type: string
                          required:
                          - name
                          type: object
                        metadata:
                          additionalProperties:
                            type: string
                          description: Keys and values that are sent in the payload as they are.
                          type: object
                        muteAlert:
                          description: Sends no alert when the rollout waits at this gate.
                          type: boolean
                        name:
                          description: The name shown in status and Events.
                          type: string
                        onDeadline:
                          description: "On a confirm-* hook, what happens when the wait expires: rollback (the default) or proceed."
                          enum:
                          - rollback
                          - proceed
                          type: string
                        retries:
                          description: >-
                            Further attempts after a connection error, a timeout, status 429, or any 5xx
                            but 501. Defaults to 0.
                          format: int64
                          type: integer
                        secretRef:
                          description: >-
                            A Secret in the Canary's namespace. Its key token is sent as a bearer token,
                            each key header.NAME as that header, and with the key signingKey the body is signed.
                          properties:
                            name:
                              description: The Secret's name.
                              type: string
                          required:
                          - name
                          type: object
                        timeout:
                          description: >-
                            The limit on each attempt; defaults to 10s. On a confirm-* hook without a
                            deadline it also limits the whole wait, unless the controller runs with
                            --gate-timeout-per-request.
                          pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$
                          type: string
                        type:
                          description: When the hook is called and what its answer decides. Defaults to rollout.
                          enum:
                          - ""
                          - confirm-rollout
                          - pre-rollout
                          - rollout
                          - confirm-traffic-increase
                          - confirm-promotion
                          - post-rollout
                          - rollback
                          - event
                          type: string
                        url:
                          description: >-
                            The http or https URL to POST to. Status 200, 201 or 202 passes. A confirm-*
                            hook without this or jobRef is opened only by `serin approve`.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                type: object
              autoscalerRef:
                description: The target's autoscaler. The primary gets a copy of it.
                properties:
                  apiVersion:
                    description: "Not read: the version follows from the kind."
                    type: string
                  kind:
                    description: The autoscaler's kind.
                    enum:
                    - HorizontalPodAutoscaler
                    - ScaledObject
                    type: string
                  name:
                    description: The autoscaler's name. The primary's copy has -primary appended.
                    type: string
                  primaryScalerQueries:
                    additionalProperties:
                      type: string
                    description: Queries for the primary's ScaledObject, by trigger name.
                    type: object
                  primaryScalerReplicas:
                    description: Replica bounds for the primary's copy, where they differ from the original's.
                    properties:
                      maxReplicas:
                        description: The most replicas of the primary.
                        format: int64
                        minimum: 1.0
                        type: integer
                      minReplicas:
                        description: The fewest replicas of the primary. Only a ScaledObject can have 0.
                        format: int64
                        minimum: 0.0
                        type: integer
                    type: object
                required:
                - apiVersion
                - kind
                - name
                type: object
              failFast:
                description: >-
                  Rolls back at once, without waiting for the deadline, when pods have a problem
                  that will not heal, such as an invalid image name or a third crash.
                type: boolean
              inPlace:
                description: "Releases a Deployment in place: it stays the primary, with its own labels, replicas and autoscaler, and a new template is held until it has passed. Otherwise the primary is a copy."
                type: boolean
              ingressRef:
                description: The Ingress that the nginx and skipper providers copy.
                properties:
                  apiVersion:
                    description: The object's API version.
                    type: string
                  kind:
                    description: The object's kind.
                    type: string
                  name:
                    description: The object's name.
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
              metricsServer:
                description: >-
                  The Prometheus URL for built-in metrics and inline queries. Defaults to the
                  controller's --metrics-server.
                type: string
              onUnschedulable:
                description: "What to do when the cluster has no room for a new pod: wait (the default) until the deadline, borrow replicas of the primary but for the last, or replace that one too, with downtime."
                enum:
                - wait
                - borrow
                - replace
                type: string
              progressDeadlineSeconds:
                description: >-
                  How long a rollout waits for pods to be ready, for a route to be accepted, or
                  for the metrics backend to recover. Defaults to 600.
                format: int64
                type: integer
              provider:
                description: >-
                  The router that splits traffic. It also selects the built-in metric queries.
                  Defaults to the controller's --mesh-provider.
                enum:
                - apisix
                - appmesh
                - appmesh:v1beta2
                - contour
                - gatewayapi:v1
                - gatewayapi:v1beta1
                - gloo
                - istio
                - knative
                - kubernetes
                - kuma
                - linkerd
                - nginx
                - osm
                - replicas
                - skipper
                - smi:v1alpha1
                - smi:v1alpha2
                - smi:v1alpha3
                - traefik
                type: string
              refresh:
                description: >-
                  Any text. A new one makes the status count as out of date until Serin has read
                  the target again, so that a tool which waits for the Canary cannot take the last
                  verdict for the next.
                type: string
              revertOnDeletion:
                description: Has no effect. Deleting a Canary always hands the traffic back to the target.
                type: boolean
              rolloutDeadline:
                description: >-
                  The limit on a whole rollout, from the start of Progressing until the primary
                  is written. One that reaches it is rolled back. Defaults to the controller's
                  --rollout-deadline, or none.
                pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$
                type: string
              routeRef:
                description: The ApisixRoute that the apisix provider copies.
                properties:
                  apiVersion:
                    description: The object's API version.
                    type: string
                  kind:
                    description: The object's kind.
                    type: string
                  name:
                    description: The object's name.
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
              routeRefs:
                description: >-
                  Your own Gateway API routes that lead to the apex Service. Serin splits their
                  references to it during a rollout, and generates no route.
                items:
                  description: A Gateway API route in the Canary's namespace.
                  properties:
                    kind:
                      description: The route's kind.
                      enum:
                      - HTTPRoute
                      - GRPCRoute
                      type: string
                    name:
                      description: The route's name.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              service:
                description: >-
                  The Services and the route that carry the workload's traffic. Optional with the
                  providers replicas and knative.
                properties:
                  apex:
                    description: Labels and annotations for the apex Service and the route.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to set.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to set.
                        type: object
                    type: object
                  appProtocol:
                    description: The application protocol of the port. With Istio, tcp selects a TCP route.
                    type: string
                  backendTimeout:
                    description: The route's limit on one request to a backend. Gateway API only.
                    type: string
                  backends:
                    description: The App Mesh virtual services that the workload may call.
                    items:
                      type: string
                    type: array
                  canary:
                    description: Labels and annotations for the canary Service.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to set.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to set.
                        type: object
                    type: object
                  corsPolicy:
                    description: Which cross-origin requests browsers may make.
                    properties:
                      allowCredentials:
                        description: Whether such requests may carry credentials.
                        type: boolean
                      allowHeaders:
                        description: The headers that such requests may carry.
                        items:
                          type: string
                        type: array
                      allowMethods:
                        description: The methods that such requests may use.
                        items:
                          type: string
                        type: array
                      allowOrigin:
                        description: The origins that may make requests. This is the form that Gateway API uses.
                        items:
                          type: string
                        type: array
                      allowOrigins:
                        description: Conditions on the origins that may make requests. Istio only.
                        items:
                          description: One condition on a text.
                          maxProperties: 1
                          properties:
                            exact:
                              description: The text equals this one.
                              type: string
                            prefix:
                              description: The text starts with this one.
                              type: string
                            regex:
                              description: The text matches this regular expression.
                              type: string
                          type: object
                        type: array
                      exposeHeaders:
                        description: The response headers that scripts may read.
                        items:
                          type: string
                        type: array
                      maxAge:
                        description: How long a browser may cache the preflight answer, such as 2h.
                        type: string
                    type: object
                  delegation:
                    description: >-
                      Makes the Istio VirtualService a delegate of another. Excludes hosts and
                      gateways.
                    type: boolean
                  gatewayRefs:
                    description: >-
                      The parents of that route. Gateway API needs at least one, unless the Canary
                      has routeRefs.
                    items:
                      description: A parent of an HTTPRoute.
                      properties:
                        group:
                          default: gateway.networking.k8s.io
                          description: The parent's API group. Empty for a Service.
                          maxLength: 253
                          pattern: ^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        kind:
                          default: Gateway
                          description: "The parent's kind: Gateway, or Service for a mesh."
                          maxLength: 63
                          minLength: 1
                          pattern: ^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$
                          type: string
                        name:
                          description: The parent's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                        namespace:
                          description: The parent's namespace. Defaults to the Canary's.
                          maxLength: 63
                          minLength: 1
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        port:
                          description: The listeners to attach to, by port.
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                        sectionName:
                          description: The one listener to attach to, by name.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 32
                    type: array
                  gateways:
                    description: The Istio gateways that the route is bound to. Defaults to mesh.
                    items:
                      type: string
                    type: array
                  headers:
                    description: Changes to request and response headers.
                    properties:
                      request:
                        description: Changes to a request before it is forwarded.
                        properties:
                          add:
                            additionalProperties:
                              type: string
                            description: Values to append, by header name.
                            type: object
                          remove:
                            description: Names of headers to remove.
                            items:
                              type: string
                            type: array
                          set:
                            additionalProperties:
                              type: string
                            description: Values that replace the present ones, by header name.
                            type: object
                        type: object
                      response:
                        description: Changes to a response before it is returned.
                        properties:
                          add:
                            additionalProperties:
                              type: string
                            description: Values to append, by header name.
                            type: object
                          remove:
                            description: Names of headers to remove.
                            items:
                              type: string
                            type: array
                          set:
                            additionalProperties:
                              type: string
                            description: Values that replace the present ones, by header name.
                            type: object
                        type: object
                    type: object
                  headless:
                    description: Creates the Services without a cluster IP.
                    type: boolean
                  hosts:
                    description: The host names that the route answers for.
                    items:
                      type: string
                    type: array
                  match:
                    description: >-
                      The requests that the route takes. A request needs to meet one entry. Defaults
                      to all requests.
                    items:
                      description: Conditions that a request must all meet.
                      properties:
                        authority:
                          description: A condition on the host. Istio only.
                          maxProperties: 1
                          properties:
                            exact:
                              description: The text equals this one.
                              type: string
                            prefix:
                              description: The text starts with this one.
                              type: string
                            regex:
                              description: The text matches this regular expression.
                              type: string
                          type: object
                        gateways:
                          description: The gateways that this entry applies to. Istio only.
                          items:
                            type: string
                          type: array
                        headers:
                          additionalProperties:
                            description: One condition on a text.
                            maxProperties: 1
                            properties:
                              exact:
                                description: The text equals this one.
                                type: string
                              prefix:
                                description: The text starts with this one.
                                type: string
                              regex:
                                description: The text matches this regular expression.
                                type: string
                            type: object
                          description: Conditions on request headers, by name. Gateway API takes exact and regex.
                          type: object
                        ignoreUriCase:
                          description: Compares the path without regard to case. Istio only.
                          type: boolean
                        method:
                          description: A condition on the HTTP method. Gateway API takes only exact.
                          maxProperties: 1
                          properties:
                            exact:
                              description: The text equals this one.
                              type: string
                            prefix:
                              description: The text starts with this one.
                              type: string
                            regex:
                              description: The text matches this regular expression.
                              type: string
                          type: object
                        name:
                          description: A name for this entry in Istio's access logs.
                          type: string
                        port:
                          description: The port that the request was sent to. Istio only.
                          format: int64
                          type: integer
                        queryParams:
                          additionalProperties:
                            description: One condition on a text.
                            maxProperties: 1
                            properties:
                              exact:
                                description: The text equals this one.
                                type: string
                              prefix:
                                description: The text starts with this one.
                                type: string
                              regex:
                                description: The text matches this regular expression.
                                type: string
                            type: object
                          description: Conditions on query parameters, by name. Gateway API takes exact and regex.
                          type: object
                        scheme:
                          description: A condition on the URL scheme. Istio only.
                          maxProperties: 1
                          properties:
                            exact:
                              description: The text equals this one.
                              type: string
                            prefix:
                              description: The text starts with this one.
                              type: string
                            regex:
                              description: The text matches this regular expression.
                              type: string
                          type: object
                        sourceLabels:
                          additionalProperties:
                            type: string
                          description: Labels of the calling workload. Istio only.
                          type: object
                        sourceNamespace:
                          description: The namespace of the calling workload. Istio only.
                          type: string
                        uri:
                          description: A condition on the path.
                          maxProperties: 1
                          properties:
                            exact:
                              description: The text equals this one.
                              type: string
                            prefix:
                              description: The text starts with this one.
                              type: string
                            regex:
                              description: The text matches this regular expression.
                              type: string
                          type: object
                        withoutHeaders:
                          additionalProperties:
                            description: One condition on a text.
                            maxProperties: 1
                            properties:
                              exact:
                                description: The text equals this one.
                                type: string
                              prefix:
                                description: The text starts with this one.
                                type: string
                              regex:
                                description: The text matches this regular expression.
                                type: string
                            type: object
                          description: Conditions on request headers that must not hold, by name. Istio only.
                          type: object
                      type: object
                    type: array
                  meshName:
                    description: The App Mesh mesh that the workload belongs to.
                    type: string
                  mirror:
                    description: >-
                      Backends that always get a copy of each request. Gateway API only; unrelated to
                      analysis.mirror.
                    items:
                      description: A permanent copy of the route's requests.
                      properties:
                        backendRef:
                          description: The backend that gets the copies.
                          properties:
                            group:
                              default: ""
                              description: The backend's API group. Empty for a Service.
                              maxLength: 253
                              pattern: ^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            kind:
                              default: Service
                              description: The backend's kind.
                              maxLength: 63
                              minLength: 1
                              pattern: ^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$
                              type: string
                            name:
                              description: The backend's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                            namespace:
                              description: The backend's namespace. Defaults to the Canary's.
                              maxLength: 63
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            port:
                              description: The backend's port. A Service needs one.
                              format: int32
                              maximum: 65535.0
                              minimum: 1.0
                              type: integer
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: a Service backend needs a port; set port
                            rule: has(self.port) || self.group != '' || self.kind != 'Service'
                      type: object
                    type: array
                  name:
                    description: >-
                      The name of the apex Service, which clients call. The other two Services have
                      -primary and -canary appended. Defaults to the target's name.
                    type: string
                  port:
                    description: >-
                      The port of the Services that the generated route leads to. Defaults to the
                      first of ports.
                    format: int32
                    type: integer
                  portDiscovery:
                    description: Adds the target's other container ports to the Services.
                    type: boolean
                  portName:
                    description: The name of that port. Defaults to http.
                    type: string
                  ports:
                    description: More ports for the Services.
                    items:
                      description: A port of the Services.
                      properties:
                        appProtocol:
                          description: The application protocol of the port.
                          type: string
                        name:
                          description: The port's name. Defaults to its protocol and number, such as tcp-9090.
                          type: string
                        port:
                          description: The port that clients call.
                          format: int32
                          type: integer
                        protocol:
                          description: TCP, UDP or SCTP. Defaults to TCP.
                          enum:
                          - TCP
                          - UDP
                          - SCTP
                          type: string
                        targetPort:
                          description: The container port, by number or name. Defaults to port.
                          x-kubernetes-int-or-string: true
                      required:
                      - port
                      type: object
                    maxItems: 100
                    type: array
                  primary:
                    description: Labels and annotations for the primary Service.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to set.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to set.
                        type: object
                    type: object
                  retries:
                    description: How the router retries a failed request. Istio and Contour only.
                    properties:
                      attempts:
                        description: The most retries of one request.
                        format: int32
                        type: integer
                      perTryTimeout:
                        description: The limit on each try, such as 2s.
                        type: string
                      retryOn:
                        description: The failures that are retried, separated by commas.
                        type: string
                    type: object
                  rewrite:
                    description: Changes a request's path or host before it is forwarded.
                    properties:
                      authority:
                        description: The new host.
                        type: string
                      type:
                        description: >-
                          With Gateway API, ReplacePrefixMatch replaces only the matched prefix. By
                          default the whole path is replaced.
                        type: string
                      uri:
                        description: The new path.
                        type: string
                    type: object
                  routeKind:
                    description: The kind of route that Gateway API gets. Defaults to HTTPRoute.
                    enum:
                    - HTTPRoute
                    - GRPCRoute
                    type: string
                  targetPort:
                    description: The container port, by number or name. Defaults to port.
                    x-kubernetes-int-or-string: true
                  timeout:
                    description: The route's limit on a whole request, such as 15s.
                    type: string
                  trafficDistribution:
                    description: Which endpoints the Services prefer.
                    enum:
                    - PreferClose
                    - PreferSameZone
                    - PreferSameNode
                    type: string
                  trafficPolicy:
                    description: The traffic policy of both Istio DestinationRules.
                    properties:
                      connectionPool:
                        description: Limits on connections and requests.
                        properties:
                          http:
                            description: Limits for HTTP.
                            properties:
                              h2UpgradePolicy:
                                description: Whether HTTP/1.1 connections are upgraded to HTTP/2.
                                enum:
                                - DEFAULT
                                - DO_NOT_UPGRADE
                                - UPGRADE
                                type: string
                              http1MaxPendingRequests:
                                description: The most requests that may wait for a connection.
                                format: int32
                                type: integer
                              http2MaxRequests:
                                description: The most requests in flight.
                                format: int32
                                type: integer
                              idleTimeout:
                                description: How long a connection without requests stays open.
                                type: string
                              maxRequestsPerConnection:
                                description: The most requests that one connection carries before it is closed.
                                format: int32
                                type: integer
                              maxRetries:
                                description: The most retries in flight.
                                format: int32
                                type: integer
                            type: object
                        type: object
                      loadBalancer:
                        description: How a pod is chosen for a request.
                        properties:
                          consistentHash:
                            description: Sends requests with the same key to the same pod. Excludes simple.
                            properties:
                              httpCookie:
                                description: Uses this cookie as the key.
                                properties:
                                  name:
                                    description: The cookie's name.
                                    type: string
                                  path:
                                    description: The cookie's path.
                                    type: string
                                  ttl:
                                    description: The cookie's lifetime.
                                    type: string
                                type: object
                              httpHeaderName:
                                description: Uses this header as the key.
                                type: string
                              httpQueryParameterName:
                                description: Uses this query parameter as the key.
                                type: string
                              minimumRingSize:
                                description: The fewest virtual nodes on the hash ring.
                                format: int64
                                type: integer
                              useSourceIp:
                                description: Uses the client's address as the key.
                                type: boolean
                            type: object
                          localityLbSetting:
                            description: How traffic is spread over regions and zones.
                            properties:
                              distribute:
                                description: Fixed shares for each origin of traffic.
                                items:
                                  description: The destinations of traffic from one locality.
                                  properties:
                                    from:
                                      description: The locality that the traffic comes from, as region/zone/subzone.
                                      type: string
                                    to:
                                      additionalProperties:
                                        format: int64
                                        type: integer
                                      description: The percentage that each locality receives.
                                      type: object
                                  type: object
                                type: array
                              enabled:
                                description: Turns locality balancing on or off, whatever the mesh's setting.
                                type: boolean
                              failover:
                                description: Where traffic goes when its own region is unhealthy.
                                items:
                                  description: The substitute for one region.
                                  properties:
                                    from:
                                      description: The region that the traffic comes from.
                                      type: string
                                    to:
                                      description: The region that takes over.
                                      type: string
                                  type: object
                                type: array
                            type: object
                          simple:
                            description: A standard algorithm. Excludes consistentHash.
                            enum:
                            - ROUND_ROBIN
                            - LEAST_CONN
                            - RANDOM
                            - PASSTHROUGH
                            - LEAST_REQUEST
                            type: string
                          warmupDurationSecs:
                            description: How long a new pod takes to reach its full share, such as 60s.
                            type: string
                        type: object
                      outlierDetection:
                        description: When a failing pod is taken out of the pool.
                        properties:
                          baseEjectionTime:
                            description: The length of a first ejection. Later ones last longer.
                            type: string
                          consecutive5xxErrors:
                            description: 5xx responses in a row that eject a pod.
                            format: int64
                            type: integer
                          consecutiveErrors:
                            description: "Deprecated in Istio: errors in a row that eject a pod."
                            format: int64
                            type: integer
                          consecutiveGatewayErrors:
                            description: 502, 503 and 504 responses in a row that eject a pod.
                            format: int64
                            type: integer
                          consecutiveLocalOriginFailures:
                            description: Connection failures in a row that eject a pod.
                            format: int64
                            type: integer
                          interval:
                            description: The time between sweeps for pods to eject.
                            type: string
                          maxEjectionPercent:
                            description: The highest percentage of pods that may be ejected.
                            format: int64
                            type: integer
                          minHealthPercent:
                            description: The percentage of healthy pods below which none is ejected.
                            format: int64
                            type: integer
                          splitExternalLocalOriginErrors:
                            description: Counts connection failures apart from error responses.
                            type: boolean
                        type: object
                      tls:
                        description: TLS for connections to the workload.
                        properties:
                          caCertificates:
                            description: The proxy's file of authorities that verify the server.
                            type: string
                          clientCertificate:
                            description: The proxy's file with the client certificate.
                            type: string
                          mode:
                            description: Whether TLS is used, and who presents a certificate.
                            enum:
                            - DISABLE
                            - SIMPLE
                            - MUTUAL
                            - ISTIO_MUTUAL
                            type: string
                          privateKey:
                            description: The proxy's file with the client's key.
                            type: string
                          sni:
                            description: The server name sent in the handshake.
                            type: string
                          subjectAltNames:
                            description: Names of which the server's certificate must hold one.
                            items:
                              type: string
                            type: array
                        type: object
                    type: object
                  unmanagedMetadata:
                    description: Keys on the generated Services that belong to other controllers.
                    properties:
                      annotations:
                        description: Annotation keys to leave alone.
                        items:
                          type: string
                        type: array
                      labels:
                        description: Label keys to leave alone.
                        items:
                          type: string
                        type: array
                    type: object
                type: object
              skipAnalysis:
                description: Promotes a new revision as soon as its pods are ready, without steps or checks.
                type: boolean
              suspend:
                description: Freezes the Canary as it is, traffic weights and deadlines included.
                type: boolean
              targetRef:
                description: The workload to release, in the Canary's namespace.
                properties:
                  apiVersion:
                    description: The workload's API version, such as apps/v1.
                    type: string
                  kind:
                    description: The workload's kind.
                    enum:
                    - DaemonSet
                    - Deployment
                    - Service
                    - StatefulSet
                    type: string
                  name:
                    description: The workload's name.
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
              upstreamRef:
                description: The Gloo Upstream whose settings the generated Upstreams take.
                properties:
                  apiVersion:
                    description: The Upstream's API version.
                    type: string
                  kind:
                    description: Always Upstream.
                    type: string
                  name:
                    description: The Upstream's name.
                    type: string
                  namespace:
                    description: The Upstream's namespace.
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
            required:
            - analysis
            - targetRef
            type: object
            x-kubernetes-validations:
            - fieldPath: .analysis.steps
              message: >-
                cannot stand beside stepWeight, stepWeights, maxWeight, iterations, match or
                mirror, which are shorthand for it; keep one form
              rule: "!has(self.analysis.steps) || !has(self.analysis.stepWeight) && !has(self.analysis.stepWeights) && !has(self.analysis.maxWeight) && !has(self.analysis.iterations) && !has(self.analysis.match) && !self.analysis.?mirror.orValue(false)"
            - fieldPath: .analysis.stepWeight
              message: >-
                the rollout has no steps; set stepWeight to 1 or more, or set steps,
                stepWeights, iterations or templateRef
              rule: >-
                self.?skipAnalysis.orValue(false) || self.?provider.orValue('') == 'kubernetes'
                || has(self.analysis.steps) || self.analysis.?iterations.orValue(0) > 0 ||
                self.analysis.?stepWeight.orValue(0) > 0 || has(self.analysis.stepWeights) ||
                has(self.analysis.templateRef) || has(self.analysis.iterations) &&
                !has(self.analysis.stepWeight)
            - fieldPath: .analysis.stepWeight
              message: cannot be combined with stepWeights; remove one of them
              rule: >-
                self.?skipAnalysis.orValue(false) || self.?provider.orValue('') == 'kubernetes'
                || has(self.analysis.steps) || self.analysis.?iterations.orValue(0) > 0 ||
                self.analysis.?stepWeight.orValue(0) <= 0 || !has(self.analysis.stepWeights)
            - fieldPath: .analysis.maxWeight
              message: a weight over 100 is never reached; set maxWeight to 100 or less
              rule: >-
                self.?skipAnalysis.orValue(false) || self.?provider.orValue('') == 'kubernetes'
                || has(self.analysis.steps) || self.analysis.?iterations.orValue(0) > 0 ||
                has(self.analysis.stepWeights) || self.analysis.?maxWeight.orValue(0) <= 100
            - fieldPath: .analysis.stepWeights
              message: >-
                must start above 0 and never fall; list weights such as [5, 25, 50], or use
                steps
              rule: >-
                self.?skipAnalysis.orValue(false) || self.?provider.orValue('') == 'kubernetes'
                || has(self.analysis.steps) || self.analysis.?iterations.orValue(0) > 0 ||
                !has(self.analysis.stepWeights) || size(self.analysis.stepWeights) > 0 &&
                self.analysis.stepWeights[0] > 0 && (self.analysis.stepWeights.filter(w, w >= 100 || w >=
                self.analysis.stepWeights[size(self.analysis.stepWeights) - 1]).size() > 1 ||
                self.analysis.stepWeights.isSorted())
          status:
            description: The progress and outcome of the Canary's rollouts.
            properties:
              attempt:
                description: The number of the running rollout, or of the last one. A command names it.
                minimum: 0.0
                type: integer
              canary:
                description: The target workload, which runs the revision under analysis.
                properties:
                  available:
                    description: Replicas that have been ready for `minReadySeconds`.
                    minimum: 0.0
                    type: integer
                  desired:
                    description: Replicas asked for.
                    minimum: 0.0
                    type: integer
                  images:
                    description: Its container images.
                    items:
                      type: string
                    type: array
                  problems:
                    description: Why pods of its present revision are not ready.
                    items:
                      description: One cause, however many pods have it.
                      properties:
                        container:
                          description: The container that has it.
                          type: string
                        exitCode:
                          description: How that container last exited.
                          format: int32
                          type: integer
                        forceHelps:
                          description: True if the pods lack only capacity that `serin force` would free.
                          type: boolean
                        message:
                          description: What Kubernetes or the container said, and what to do about it.
                          type: string
                        pods:
                          description: How many pods have it, or could not be created.
                          minimum: 0.0
                          type: integer
                        reason:
                          description: The cause, as one stable word.
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                    type: array
                  ready:
                    description: Replicas that pass their readiness probes.
                    minimum: 0.0
                    type: integer
                  revision:
                    description: The revision that the workload holds.
                    type: string
                  updated:
                    description: Replicas that run the workload's present template.
                    minimum: 0.0
                    type: integer
                required:
                - available
                - desired
                - ready
                - updated
                type: object
                x-kubernetes-map-type: atomic
              canaryWeight:
                description: The percentage of traffic that the accepted route sends to the canary.
                format: int64
                type: integer
              checks:
                description: The latest result of each metric.
                items:
                  description: The latest result of one metric.
                  properties:
                    max:
                      description: The highest value that passes.
                      format: double
                      type: number
                    message:
                      description: Why the metric did not simply pass.
                      type: string
                    min:
                      description: The lowest value that passes. With compare, it follows the primary's value.
                      format: double
                      type: number
                    name:
                      description: The metric's name.
                      type: string
                    outcome:
                      description: What the result means for the rollout, such as Passed, Failed or NoData.
                      type: string
                    primary:
                      description: The primary's value, if it was asked too.
                      format: double
                      type: number
                    query:
                      description: >-
                        The query as it was sent, if it had no data or failed. At most five checks have
                        it.
                      type: string
                    trend:
                      description: The last twelve values in this rollout, oldest first.
                      items:
                        format: double
                        type: number
                      type: array
                    value:
                      description: The value; of several series, the one nearest to a bound or furthest past it.
                      format: double
                      type: number
                  required:
                  - name
                  - outcome
                  type: object
                type: array
              commands:
                description: The answers to the last twenty commands, newest first.
                items:
                  description: The controller's answer to a command.
                  properties:
                    accepted:
                      description: Whether it was carried out.
                      type: boolean
                    action:
                      description: What was asked for. Unset if the annotation could not be read.
                      type: string
                    at:
                      description: When it was answered.
                      format: date-time
                      type: string
                    attempt:
                      description: The attempt that it acted on or started.
                      minimum: 0.0
                      type: integer
                    author:
                      description: >-
                        Who sent it, as stated by the client. Only the API server's audit log can
                        confirm that.
                      type: string
                    id:
                      description: A digest of the annotation's value.
                      type: string
                    message:
                      description: What it did, or why it was refused.
                      type: string
                    reason:
                      description: Why it was sent.
                      type: string
                    serial:
                      description: The serial that it has used up, if any.
                      minimum: 0.0
                      type: integer
                  required:
                  - accepted
                  - at
                  - attempt
                  - id
                  - message
                  type: object
                type: array
              conditions:
                description: The conditions Promoted, Ready, Reconciling and Stalled.
                items:
                  description: One aspect of the Canary's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    lastUpdateTime:
                      description: When the status or the reason last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, as a sentence.
                      type: string
                    reason:
                      description: The phase for Promoted; `status.reason` for the others.
                      type: string
                    status:
                      description: "Whether the condition holds: True, False or Unknown."
                      type: string
                    type:
                      description: Promoted, Ready, Reconciling or Stalled.
                      type: string
                  required:
                  - reason
                  - status
                  - type
                  type: object
                type: array
              endsBy:
                description: The time by which the running rollout has its verdict, whatever happens.
                format: date-time
                type: string
              evidence:
                description: The requests that the running or last rollout rests on, where they are counted.
                properties:
                  canary:
                    description: What the canary has served.
                    properties:
                      errors:
                        description: Those that failed, if that is known.
                        minimum: 0.0
                        type: integer
                      meanMillis:
                        description: How long they took on average, if that is known.
                        format: double
                        type: number
                      requests:
                        description: All that were counted.
                        minimum: 0.0
                        type: integer
                    required:
                    - requests
                    type: object
                  guard:
                    description: What the guard makes of them.
                    properties:
                      brakedTo:
                        description: >-
                          The weight to which the guard has lowered this step. It is 0 while the traffic
                          is withdrawn.
                        maximum: 255.0
                        minimum: 0.0
                        type: integer
                      finding:
                        description: Undecided, Cleared, Suspect or Worse.
                        type: string
                      message:
                        description: The same in sentences, with the rates and counts.
                        type: string
                      wouldHave:
                        description: "With mode report: the gravest thing that it would have done in this rollout."
                        type: string
                    required:
                    - finding
                    - message
                    type: object
                  minRequests:
                    description: The requests that a step needs.
                    minimum: 0.0
                    type: integer
                  primary:
                    description: What the primary has served in the same time, if that is known.
                    properties:
                      errors:
                        description: Those that failed, if that is known.
                        minimum: 0.0
                        type: integer
                      meanMillis:
                        description: How long they took on average, if that is known.
                        format: double
                        type: number
                      requests:
                        description: All that were counted.
                        minimum: 0.0
                        type: integer
                    required:
                    - requests
                    type: object
                  stepRequests:
                    description: "Set with analysis.minRequests: the canary's requests in the present step."
                    minimum: 0.0
                    type: integer
                required:
                - canary
                type: object
                x-kubernetes-map-type: atomic
              expectedEnd:
                description: >-
                  When the running rollout should succeed if all goes well and its gates open at
                  once, judging by this Canary's last good rollout.
                format: date-time
                type: string
              failedChecks:
                description: Failed checks in the running rollout, or in the last one.
                format: int64
                type: integer
              history:
                description: The last ten rollouts, newest first.
                items:
                  description: A rollout that has ended.
                  properties:
                    attempt:
                      description: Its number, which `status.commands` refers to.
                      minimum: 0.0
                      type: integer
                    changes:
                      description: How it differed from the promoted revision.
                      properties:
                        configs:
                          description: The ConfigMaps and Secrets that differ.
                          items:
                            type: string
                          type: array
                        previousImages:
                          description: The promoted revision's images, if they differ.
                          items:
                            type: string
                          type: array
                        template:
                          description: Whether the pod template differs.
                          type: boolean
                      type: object
                    end:
                      description: When the verdict was reached.
                      format: date-time
                      type: string
                    guard:
                      description: What a guard in mode report would have done.
                      type: string
                    harm:
                      description: Set if it failed, and the canary had looked bad while it had traffic.
                      properties:
                        since:
                          description: >-
                            When a check first failed, the guard first suspected it, or its pods first had
                            a problem.
                          format: date-time
                          type: string
                        withdrawn:
                          description: When the last of its traffic was back on the primary.
                          format: date-time
                          type: string
                      required:
                      - since
                      type: object
                    images:
                      description: Its container images.
                      items:
                        type: string
                      type: array
                    message:
                      description: The cause, as a sentence.
                      type: string
                    outcome:
                      description: "How it ended: Succeeded, Failed, Superseded or Reverted."
                      type: string
                    reason:
                      description: The cause, as one stable word.
                      type: string
                    requests:
                      description: The canary's requests that the verdict rested on, where they were counted.
                      minimum: 0.0
                      type: integer
                    revision:
                      description: The revision that was rolled out.
                      type: string
                    seconds:
                      description: Where its time went.
                      properties:
                        checks:
                          description: In intervals, checks and hooks.
                          minimum: 0.0
                          type: integer
                        data:
                          description: Waiting for metrics, requests or the guard's evidence.
                          minimum: 0.0
                          type: integer
                        gates:
                          description: At gates and approvals after its start.
                          minimum: 0.0
                          type: integer
                        held:
                          description: >-
                            Before its start, at a confirm-rollout gate or under a policy, or waiting for
                            its group.
                          minimum: 0.0
                          type: integer
                        paused:
                          description: In a pause.
                          minimum: 0.0
                          type: integer
                        pods:
                          description: Waiting for pods and for the route.
                          minimum: 0.0
                          type: integer
                        promotion:
                          description: Moving the primary to the revision, and draining.
                          minimum: 0.0
                          type: integer
                      type: object
                    start:
                      description: When the revision was noticed.
                      format: date-time
                      type: string
                    watch:
                      description: "What became of the watch after its promotion: Running, Passed, NoData, Failed or Interrupted."
                      type: string
                  required:
                  - end
                  - message
                  - outcome
                  - reason
                  - revision
                  - start
                  type: object
                type: array
              iterations:
                description: The iteration that a blue/green or A/B rollout has reached.
                format: int64
                type: integer
              lastAppliedSpec:
                description: The revision last acted on.
                type: string
              lastCommandSerial:
                description: The highest serial of a command so far. The next needs a higher one.
                minimum: 0.0
                type: integer
              lastPromotedSpec:
                description: The revision last adopted or promoted.
                type: string
              lastTransitionTime:
                description: When this status last changed.
                format: date-time
                type: string
              losses:
                description: Up to ten objects of the user's that this Canary would harm, or does.
                items:
                  description: An object that the Canary would harm, or does.
                  properties:
                    blocks:
                      description: True if Serin does not take the app over until this is mended or accepted.
                      type: boolean
                    message:
                      description: What is lost, and what to do about it.
                      type: string
                    object:
                      description: Its kind and name, such as Service/shop-admin.
                      type: string
                    reason:
                      description: LosesPods, MissesSides, Overwritten, SharesVolume or Unusable.
                      type: string
                  required:
                  - message
                  - object
                  - reason
                  type: object
                type: array
              message:
                description: The cause of the present state, and what to do about it.
                type: string
              observedGeneration:
                description: The generation of the Canary that this status describes.
                format: int64
                type: integer
              phase:
                description: "Where the Canary is in its lifecycle: Initializing, Initialized, Waiting, Progressing, WaitingPromotion, Promoting, Finalising, Succeeded, Failed, Terminating or Terminated."
                type: string
              previousSessionAffinityCookie:
                description: The canary cookie that is being expired.
                type: string
              primary:
                description: The primary workload, which runs the promoted revision.
                properties:
                  available:
                    description: Replicas that have been ready for `minReadySeconds`.
                    minimum: 0.0
                    type: integer
                  desired:
                    description: Replicas asked for.
                    minimum: 0.0
                    type: integer
                  images:
                    description: Its container images.
                    items:
                      type: string
                    type: array
                  problems:
                    description: Why pods of its present revision are not ready.
                    items:
                      description: One cause, however many pods have it.
                      properties:
                        container:
                          description: The container that has it.
                          type: string
                        exitCode:
                          description: How that container last exited.
                          format: int32
                          type: integer
                        forceHelps:
                          description: True if the pods lack only capacity that `serin force` would free.
                          type: boolean
                        message:
                          description: What Kubernetes or the container said, and what to do about it.
                          type: string
                        pods:
                          description: How many pods have it, or could not be created.
                          minimum: 0.0
                          type: integer
                        reason:
                          description: The cause, as one stable word.
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                    type: array
                  ready:
                    description: Replicas that pass their readiness probes.
                    minimum: 0.0
                    type: integer
                  revision:
                    description: The revision that the workload holds.
                    type: string
                  updated:
                    description: Replicas that run the workload's present template.
                    minimum: 0.0
                    type: integer
                required:
                - available
                - desired
                - ready
                - updated
                type: object
                x-kubernetes-map-type: atomic
              primarySessionAffinityCookie:
                description: The cookie that pins clients to the primary.
                type: string
              reason:
                description: The cause of the present state, as one stable word.
                type: string
              refresh:
                description: The answer to the last refresh request.
                properties:
                  error:
                    description: Why no revision could be read.
                    type: string
                  revision:
                    description: >-
                      The revision that was read. The rest of that status already takes it into
                      account.
                    type: string
                  token:
                    description: The value of the annotation serin.flagger.app/refresh.
                    type: string
                required:
                - token
                type: object
                x-kubernetes-map-type: atomic
              revisions:
                description: "Set while lastAppliedSpec or lastPromotedSpec still holds Flagger's hash, which lets Flagger return without a rollout: the revisions that the two stand for."
                properties:
                  applied:
                    description: The revision last acted on.
                    type: string
                  promoted:
                    description: The revision last adopted or promoted.
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              rollout:
                description: "The running rollout: its changes, steps and gate."
                properties:
                  changes:
                    description: How it differs from the promoted revision.
                    properties:
                      configs:
                        description: The ConfigMaps and Secrets that differ.
                        items:
                          type: string
                        type: array
                      previousImages:
                        description: The promoted revision's images, if they differ.
                        items:
                          type: string
                        type: array
                      template:
                        description: Whether the pod template differs.
                        type: boolean
                    type: object
                  deadline:
                    description: When spec.rolloutDeadline rolls it back, while that clock runs.
                    format: date-time
                    type: string
                  gate:
                    description: The gate that it stands at.
                    properties:
                      deadline:
                        description: When it expires.
                        format: date-time
                        type: string
                      id:
                        description: >-
                          Its type, name and step, such as confirm-promotion/approval@50. An approval
                          names this.
                        type: string
                      lastAnswer:
                        description: What its endpoint last said.
                        type: string
                      secondsAfter:
                        description: How long the rollout should take once the gate opens.
                        minimum: 0.0
                        type: integer
                    required:
                    - deadline
                    - id
                    type: object
                  harm:
                    description: Set once the canary has looked bad while it had traffic.
                    properties:
                      since:
                        description: >-
                          When a check first failed, the guard first suspected it, or its pods first had
                          a problem.
                        format: date-time
                        type: string
                      withdrawn:
                        description: When the last of its traffic was back on the primary.
                        format: date-time
                        type: string
                    required:
                    - since
                    type: object
                  heartbeat:
                    description: >-
                      Set every 15 seconds while a round of checks runs on past `next`, to show that
                      the controller is still at work.
                    format: date-time
                    type: string
                  hold:
                    description: The policy that keeps it from starting.
                    properties:
                      allowsOverride:
                        description: Whether `serin start` may skip this hold.
                        type: boolean
                      cause:
                        description: "Which of its rules holds the release: Window, Freeze, Cap, Group, Unusable or TakingPlace. `status.waiting.lastAnswer` says it in words."
                        type: string
                      expectedStart:
                        description: When it should start. In a line, this is an estimate.
                        format: date-time
                        type: string
                      policy:
                        description: >-
                          Its kind and name. Unset while Serin cannot read the policies, or is taking a
                          place.
                        type: string
                      position:
                        description: Its place in line. From 5 on, it is rounded up to a power of two.
                        minimum: 0.0
                        type: integer
                    required:
                    - cause
                    type: object
                  images:
                    description: Its container images.
                    items:
                      type: string
                    type: array
                  iterations:
                    description: >-
                      The iterations of a blue/green or A/B rollout. `status.iterations` has the
                      present one.
                    minimum: 0.0
                    type: integer
                  next:
                    description: When the present interval or drain ends.
                    format: date-time
                    type: string
                  requests:
                    description: "Set while the canary gets something other than a share of all requests: `Matching`, those that meet a match, `MatchingAndShare`, those and its weight of the others, or `Copies`."
                    type: string
                  revision:
                    description: >-
                      The revision that is rolled out, or that `undo` or `reconfigure` gives the
                      primary.
                    type: string
                  secondsAfterStep:
                    description: How long it should take once the present step is over.
                    minimum: 0.0
                    type: integer
                  start:
                    description: When it began.
                    format: date-time
                    type: string
                  step:
                    description: How many of the steps it has reached.
                    minimum: 0.0
                    type: integer
                  stepId:
                    description: The identity of the step under analysis, which gates and records name too.
                    properties:
                      iteration:
                        description: Counts the steps that no weight tells apart, from 1. It is 0 for all others.
                        minimum: 0.0
                        type: integer
                      number:
                        description: >-
                          Its place in the list from 1, in analysis.steps and where stepWeights repeats a
                          weight.
                        maximum: 255.0
                        minimum: 0.0
                        type: integer
                      weight:
                        description: The percentage of traffic that the step asks for.
                        maximum: 255.0
                        minimum: 0.0
                        type: integer
                    type: object
                  stepNames:
                    description: What each of those steps is called, where analysis.steps lists them.
                    items:
                      type: string
                    type: array
                  steps:
                    description: >-
                      The weights of its analysis. Empty if that is skipped. Iterations and mirroring
                      count as 0.
                    items:
                      maximum: 255.0
                      minimum: 0.0
                      type: integer
                    type: array
                  stepsBeforeSkip:
                    description: "Set once `serin promote` has skipped the rest: how many steps it had reached by then."
                    minimum: 0.0
                    type: integer
                  threshold:
                    description: The failed checks that roll it back.
                    minimum: 0.0
                    type: integer
                required:
                - revision
                - start
                - step
                - threshold
                type: object
                x-kubernetes-map-type: atomic
              route:
                description: Whether the route works, as far as Serin can see.
                properties:
                  message:
                    description: The same as a sentence, with what to do.
                    type: string
                  reason:
                    description: >-
                      Why it does not work or is unknown, or what is wrong although it works, as one
                      stable word.
                    type: string
                  state:
                    description: Working, NotWorking, or Unknown where the router does not tell.
                    type: string
                required:
                - state
                type: object
                x-kubernetes-map-type: atomic
              sessionAffinityCookie:
                description: The cookie that pins clients to the canary.
                type: string
              signals:
                description: >-
                  What guard.logs, guard.memory and guard.by have found in the running or last
                  rollout.
                items:
                  description: What one of guard.logs, guard.memory and guard.by has found.
                  properties:
                    finding:
                      description: Undecided, Cleared, Suspect, Worse or NoSource.
                      type: string
                    message:
                      description: The same in sentences, with what it has seen.
                      type: string
                    name:
                      description: "Its field: logs, memory or by."
                      type: string
                    onlyReports:
                      description: Set if it holds no step and rolls nothing back.
                      type: boolean
                  required:
                  - finding
                  - message
                  - name
                  type: object
                type: array
              specError:
                description: The field that is wrong, while the reason is InvalidSpec.
                properties:
                  field:
                    description: The path from the object's root, such as `spec.analysis.webhooks[1].url`.
                    type: string
                  problem:
                    description: What is wrong, then the remedy.
                    type: string
                required:
                - field
                - problem
                type: object
                x-kubernetes-map-type: atomic
              staleConfigs:
                description: "Between rollouts: up to ten ConfigMaps and Secrets that have changed since the primary got its copies of them. `serin reconfigure` renews those."
                items:
                  type: string
                type: array
              state:
                description: "The controller's memory: its stage, every time budget and every stored approval. Do not edit it or depend on its layout."
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              trackedConfigs:
                additionalProperties:
                  type: string
                description: A checksum for each ConfigMap and Secret of the revision last acted on.
                type: object
                x-kubernetes-map-type: atomic
              undo:
                description: What `serin undo` would put back, while it would be accepted.
                properties:
                  images:
                    description: Its container images.
                    items:
                      type: string
                    type: array
                  revision:
                    description: Its name.
                    type: string
                required:
                - revision
                type: object
                x-kubernetes-map-type: atomic
              waiting:
                description: What the Canary is waiting for, and until when.
                properties:
                  deadline:
                    description: When this wait expires.
                    format: date-time
                    type: string
                  for:
                    description: What is awaited, such as `confirm-promotion/approval` or `canary-pods`.
                    type: string
                  lastAnswer:
                    description: What the gate, gateway, workload or metrics backend last said.
                    type: string
                  since:
                    description: When this wait first began.
                    format: date-time
                    type: string
                required:
                - deadline
                - for
                - since
                type: object
                x-kubernetes-map-type: atomic
              watch:
                description: Set while the promoted revision is watched, as analysis.afterPromotion asks.
                properties:
                  suspicion:
                    description: What looks bad, and has yet to last long enough for a verdict.
                    type: string
                  undoes:
                    description: Whether a failure would put the revision before back.
                    type: boolean
                  until:
                    description: When it ends. Unset during a pause.
                    format: date-time
                    type: string
                type: object
                x-kubernetes-map-type: atomic
            type: object
        required:
        - spec
        title: Canary
        type: object
    served: true
    storage: true
    subresources:
      status: {}
