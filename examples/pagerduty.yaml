# Opens a PagerDuty incident for each alert. Give a Canary's entry for it `severity: error`.
#
#   kubectl create secret generic pagerduty \
#     --from-literal=address=https://events.pagerduty.com/v2/enqueue --from-literal=token=INTEGRATION_KEY
apiVersion: flagger.app/v1beta1
kind: AlertProvider
metadata:
  name: pagerduty
spec:
  type: generic
  secretRef:
    name: pagerduty
  body: |
    {
      "routing_key": "{{ token }}",
      "event_action": "trigger",
      "dedup_key": "serin/{{ cluster }}/{{ canary }}/{{ revision }}",
      "client": "Serin",
      "client_url": "{{ link }}",
      "payload": {
        "summary": "{{ summary }}",
        "source": "{{ canary }}",
        "severity": "{{ severity }}",
        "class": "{{ reason }}",
        "custom_details": "{{ details }}"
      }
    }
