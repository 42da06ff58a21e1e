apiVersion: v2
name: serin
description: Progressive canary delivery in which every rollout ends, by a time known in advance, with a named cause
type: application
version: 0.2.0
appVersion: 0.2.0
# The -0 admits versions with a vendor's suffix, such as 1.29.4-eks-1.
kubeVersion: ">=1.29.0-0"
keywords: [canary, flagger, progressive-delivery]
