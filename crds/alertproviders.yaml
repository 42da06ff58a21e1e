---
# Generated from src/api by `UPDATE_CRDS=1 cargo test --test crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: alertproviders.flagger.app
spec:
  group: flagger.app
  names:
    categories:
    - all
    kind: AlertProvider
    listKind: AlertProviderList
    plural: alertproviders
    singular: alertprovider
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A receiver of notifications that Canaries share.
        properties:
          spec:
            description: A chat service and the webhook that reaches it.
            properties:
              address:
                description: The webhook URL. Excludes secretRef.
                type: string
              body:
                description: "For the type generic: the JSON to post. In its strings, names such as {{ summary }} are replaced, and need no quoting."
                type: string
              channel:
                description: The channel to post in, for Slack, Discord and Rocket.Chat. Defaults to general.
                type: string
              proxy:
                description: The URL of an HTTP proxy to send through.
                type: string
              secretRef:
                description: >-
                  The Secret, in this namespace, that holds the webhook URL as address, and for
                  Slack and generic optionally a token. Excludes address.
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                required:
                - name
                type: object
              type:
                description: The chat service, or generic for any receiver of JSON.
                enum:
                - slack
                - msteams
                - discord
                - rocket
                - gchat
                - generic
                type: string
              username:
                description: The name to post under, for Slack, Discord and Rocket.Chat. Defaults to flagger.
                type: string
            required:
            - type
            type: object
            x-kubernetes-validations:
            - message: set exactly one of address and secretRef
              rule: has(self.address) != has(self.secretRef)
            - message: only the type generic takes a body
              rule: self.type == 'generic' || !has(self.body)
        required:
        - spec
        title: AlertProvider
        type: object
    served: true
    storage: true
    subresources:
      status: {}
