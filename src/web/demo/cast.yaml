# The Canaries of `serin dashboard --demo`. Each spec is laid over `usual`, and `ago` says how long
# before the demo's start its newest release was pushed. `past` has the three releases before that.
usual:
  provider: gatewayapi:v1
  service:
    port: 80
    gatewayRefs: [{ name: public, namespace: edge }]
  analysis:
    interval: 30s
    threshold: 3
    stepWeights: [10, 25, 50]
    metrics:
      - { name: request-success-rate, interval: 30s, thresholdRange: { min: 99 } }
      - { name: request-duration, interval: 30s, thresholdRange: { max: 500 } }

canaries:
  - title: shop/checkout
    story: healthy
    ago: 7m
    spec:
      inPlace: true
      analysis:
        guard: {}
        stepWeights: null
        steps:
          - { name: staff, match: [{ headers: { x-staff: { exact: "yes" } } }], duration: 1m }
          - { weight: 5, duration: 2m }
          - { name: sign-off, weight: 25, duration: 1m, approval: { deadline: 45m } }
          - { weight: 50, duration: 5m }
  - title: shop/storefront
    story: healthy
    past: [healthy, slows-down, healthy]
    ago: 200s
    policy: { maxConcurrent: 1 }
    spec:
      inPlace: true
      analysis: { interval: 1m, guard: {}, stepWeights: [5, 10, 20, 30, 40, 50] }
  - title: shop/catalog
    story: healthy
    ago: 100s
    policy: { maxConcurrent: 1 }
    spec:
      analysis: { interval: 1m }
  - title: shop/search
    story: slows-down
    ago: 12m
  - title: shop/recommendations
    story: crashes
    past: [crashes, healthy, healthy]
    ago: 2m
    spec: { progressDeadlineSeconds: 1800, analysis: { failFast: false } }
  - title: payments/ledger
    story: fails-more
    past: [fails-more, healthy, healthy]
    ago: 5m
    spec:
      analysis: { interval: 2m, guard: { patience: 15m } }
  - title: payments/invoices
    story: paused
    ago: 20m
  - title: payments/payouts
    story: healthy
    ago: 35m
    policy:
      freezes: [{ reason: the books are being closed }]
      allowOverride: true
  - title: platform/notifications
    story: loses-controller
    ago: 6m
  - title: platform/thumbnails
    story: finds-no-room
    ago: 3m
    spec: { progressDeadlineSeconds: 3600 }
  - title: platform/accounts
    story: rests
    past: [healthy, slows-down, healthy]
    ago: 3h
  - title: platform/onboarding
    story: healthy
    ago: 2m
    spec:
      analysis:
        stepWeights: null
        iterations: 20
        match: [{ headers: { x-beta: { exact: "yes" } } }]
