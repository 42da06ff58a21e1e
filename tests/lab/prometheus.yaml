global: { scrape_interval: 1s, evaluation_interval: 1s }
scrape_configs:
  - job_name: traefik
    static_configs: [{ targets: ["127.0.0.1:9100"] }]
  # Pods with the prometheus.io annotations, under the labels that the built-in metrics select on.
  - job_name: pods
    kubernetes_sd_configs: [{ role: pod, kubeconfig_file: kubeconfig }]
    relabel_configs:
      - { source_labels: [__meta_kubernetes_pod_annotation_prometheus_io_scrape], regex: "true", action: keep }
      - source_labels: [__meta_kubernetes_pod_ip, __meta_kubernetes_pod_annotation_prometheus_io_port]
        separator: ":"
        target_label: __address__
      - { source_labels: [__meta_kubernetes_namespace], target_label: kubernetes_namespace }
      - { source_labels: [__meta_kubernetes_pod_name], target_label: kubernetes_pod_name }
  # Each container's memory, which guard.memory reads.
  - job_name: kubelet
    scrape_interval: 5s
    scheme: https
    tls_config: { insecure_skip_verify: true }
    metrics_path: /metrics/resource
    static_configs: [{ targets: ["10.200.0.1:10250"] }]
