groups:
  - name: serin
    rules:
      - alert: SerinHasNoLeader
        expr: max by (job) (serin_leader) == 0 or absent(serin_leader)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No Serin is acting, so rollouts stand still with their traffic split.
      - alert: SerinDeadlineOverdue
        expr: min by (namespace, name) (serin_canary_seconds_to_deadline or serin_canary_seconds_to_end) < -60
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} is past its deadline. Serin may be unable to write."
      - alert: SerinRolloutFailed
        expr: max by (namespace, name, reason) (serin_canary_reason and on (namespace, name) serin_canary_phase{phase="Failed"})
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} failed with {{ $labels.reason }}."
          description: Run serin status {{ $labels.name }} -n {{ $labels.namespace }}
      - alert: SerinGateExpiring
        expr: min by (namespace, name, waiting_for) (serin_canary_seconds_to_deadline{waiting_for=~"confirm-.*"}) < 600
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} has under ten minutes left at {{ $labels.waiting_for }}."
          description: Run serin approve {{ $labels.name }} -n {{ $labels.namespace }}
      - alert: SerinCanaryNotManaged
        expr: max by (namespace, name, reason) (serin_canary_reason{reason=~"NotManaged|InvalidSpec"})
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} releases nothing: {{ $labels.reason }}."
      - alert: SerinAlertsUndelivered
        expr: sum(increase(serin_alerts_total{outcome!="passed"}[15m])) >= 3
        labels: { severity: warning }
        annotations:
          summary: Chat alerts are failing. Look for Events with the reason AlertFailed.
