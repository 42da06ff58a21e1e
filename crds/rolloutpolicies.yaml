---
# Generated from src/api by `UPDATE_CRDS=1 cargo test --test crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: rolloutpolicies.serin.flagger.app
spec:
  group: serin.flagger.app
  names:
    kind: RolloutPolicy
    listKind: RolloutPolicyList
    plural: rolloutpolicies
    singular: rolloutpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.maxConcurrent
      name: MaxConcurrent
      type: string
    - jsonPath: .status.problems
      name: Problems
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Rules for the rollouts of one namespace.
        properties:
          spec:
            description: >-
              When the selected Canaries may start a rollout, how many at once, and which
              ship together.
            properties:
              allowOverride:
                description: Lets `serin start` skip this policy's cap, windows and freezes.
                type: boolean
              freezes:
                description: A rollout does not start if it is expected to run during one of these.
                items:
                  description: A time in which no rollout may run.
                  properties:
                    from:
                      description: When it begins. Without this, it has begun.
                      format: date-time
                      type: string
                    reason:
                      description: Shown to the people whose releases it holds.
                      type: string
                    to:
                      description: When it ends. Without this, it lasts until it is removed.
                      format: date-time
                      type: string
                  type: object
                type: array
              maxConcurrent:
                description: How many rollouts may have canary pods at once. A group counts as one.
                minimum: 0.0
                type: integer
              maxWait:
                description: >-
                  How long a release may be held before it fails. Defaults to a week, plus the
                  freezes in it.
                type: string
              selector:
                description: The Canaries that it applies to, by their labels. An empty one selects all.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              together:
                description: >-
                  Makes revisions that arrive at about the same time one release, which is
                  promoted or rolled back as a whole.
                properties:
                  gatherFor:
                    description: How long after the first revision the others may arrive. Defaults to 30s.
                    type: string
                  maxWait:
                    description: How long a running member may wait for the others, in all. Defaults to 2h.
                    type: string
                type: object
              windows:
                description: >-
                  A rollout starts only if it is expected to end within one of these. None means
                  any time.
                items:
                  description: A time of the week in which rollouts may run.
                  properties:
                    days:
                      description: The days on which it opens. None means every day.
                      items:
                        description: A day of the week.
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        type: string
                      type: array
                    from:
                      description: When it opens, such as "09:00".
                      type: string
                    timeZone:
                      description: A name from the IANA database, such as Europe/Berlin. Defaults to UTC.
                      type: string
                    to:
                      description: When it closes, up to "24:00". A time before `from` is on the next day.
                      type: string
                  required:
                  - from
                  - to
                  type: object
                type: array
            type: object
          status:
            description: What the controllers make of the policy.
            properties:
              observedGeneration:
                description: The generation that a controller last read.
                format: int64
                type: integer
              problems:
                description: >-
                  What keeps releases from starting until someone mends it. Each controller lists
                  up to ten.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
            type: object
        required:
        - spec
        title: RolloutPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
