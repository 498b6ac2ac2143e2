apiVersion: 1
providers:
  - name: ipca-stream
    type: file
    options: { path: /etc/grafana/dashboards }
