---
# Generated from src/api by `UPDATE_CRDS=1 cargo test --test crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: metrictemplates.flagger.app
spec:
  group: flagger.app
  names:
    categories:
    - all
    kind: MetricTemplate
    listKind: MetricTemplateList
    plural: metrictemplates
    singular: metrictemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.provider.type
      name: Provider
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A metric query that Canaries share.
        properties:
          spec:
            description: A query and the backend that answers it.
            properties:
              provider:
                description: The backend that answers the query.
                properties:
                  address:
                    description: The backend's base URL.
                    type: string
                  authentication:
                    description: "For a cloud's managed Prometheus: aws signs each query with SigV4, and google sends an OAuth token. The key comes from secretRef, or else the controller uses its own identity."
                    enum:
                    - aws
                    - google
                    type: string
                  headers:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    description: Headers to send with each query, with a list of values for each name.
                    type: object
                  ingestionLag:
                    description: >-
                      How late the backend's newest point may be, beyond the metric's window.
                      Defaults to 2m, and to 5m for stackdriver. Cloud metrics can take 20m to reach Datadog.
                    pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$
                    type: string
                  insecureSkipVerify:
                    description: Accepts any server certificate.
                    type: boolean
                  jsonPath:
                    description: "For web: where the number is in the answer, such as $.data.errorRate."
                    type: string
                  method:
                    description: >-
                      For web. With GET, the default, the query is a path below the address. With
                      POST it is the body.
                    enum:
                    - GET
                    - POST
                    type: string
                  region:
                    description: "The AWS region, for cloudwatch and for authentication: aws."
                    type: string
                  secretRef:
                    description: "The Secret with the credentials, in this namespace. Its keys depend on the type: for Prometheus, token, or username and password."
                    properties:
                      name:
                        description: The Secret's name.
                        type: string
                    required:
                    - name
                    type: object
                  type:
                    description: The backend's API.
                    enum:
                    - prometheus
                    - influxdb
                    - datadog
                    - externalmetrics
                    - stackdriver
                    - cloudwatch
                    - newrelic
                    - graphite
                    - dynatrace
                    - keptn
                    - splunk
                    - web
                    type: string
                required:
                - type
                type: object
              query:
                description: >-
                  The query, as a Go template. It can call name, namespace, target, service,
                  ingress, route, side, workload, interval and variables.
                type: string
            required:
            - provider
            - query
            type: object
        required:
        - spec
        title: MetricTemplate
        type: object
    served: true
    storage: true
    subresources:
      status: {}
