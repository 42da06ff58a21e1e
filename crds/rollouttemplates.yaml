---
# Generated from src/api by `UPDATE_CRDS=1 cargo test --test crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: rollouttemplates.serin.flagger.app
spec:
  group: serin.flagger.app
  names:
    kind: RolloutTemplate
    listKind: RolloutTemplateList
    plural: rollouttemplates
    singular: rollouttemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.analysis.interval
      name: Interval
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Steps and checks that many Canaries share.
        properties:
          spec:
            description: An analysis that many Canaries share, by naming it in analysis.templateRef.
            properties:
              analysis:
                description: >-
                  As in a Canary. A MetricTemplate or AlertProvider without a namespace is in
                  this template's.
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
            required:
            - analysis
            type: object
            x-kubernetes-validations:
            - fieldPath: .analysis.steps
              message: >-
                cannot stand beside stepWeight, stepWeights, maxWeight, iterations, match or
                mirror, which are shorthand for it; keep one form
              rule: "!has(self.analysis.steps) || !has(self.analysis.stepWeight) && !has(self.analysis.stepWeights) && !has(self.analysis.maxWeight) && !has(self.analysis.iterations) && !has(self.analysis.match) && !self.analysis.?mirror.orValue(false)"
            - fieldPath: .analysis.templateRef
              message: a template cannot name another; copy the fields into this one
              rule: "!has(self.analysis.templateRef)"
        required:
        - spec
        title: RolloutTemplate
        type: object
    served: true
    storage: true
    subresources:
      status: {}
