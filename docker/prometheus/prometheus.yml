global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: ipca-stream
    static_configs:
      - targets: ["worker-1:8000", "worker-2:8000"]
