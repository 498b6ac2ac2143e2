groups:
  - name: ipca-stream
    rules:
      - alert: IpcaFactorDrift
        expr: sum by (universe) (increase(ipca_drift_alarms_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: The factors of {{ $labels.universe }} have changed.
          action: Trust its z-scores and hedges less until co-movement is back at its usual level.

      - alert: IpcaKAtCeiling
        expr: max by (universe) (ipca_k >= ipca_k_ceiling) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.universe }} may have more factors than are being removed."
          action: Raise --k-max, or add symbols if k is already half of their number.

      - alert: IpcaOutputStalled
        expr: max by (universe) (ipca_output_wait_seconds > 2 * ipca_bar_length_seconds + 60)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.universe }} reads ticks but sends no bars."
          action: Look for a partition whose stamps stand still or run behind the others, and mend its producer.

      - alert: IpcaUniverseDown
        expr: max by (universe) (ipca_universe_up) == 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.universe }} has an owner but is not running."
          action: Any worker's page gives the cause and the remedy, and so does the owner's /readyz.

      - alert: IpcaConsumerLag
        expr: max by (universe) (ipca_consumer_lag_messages) > 100000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.universe }} is far behind its input."
          action: Unless it is catching up, give it a worker of its own or send ticks in Arrow batches.

      - alert: IpcaTicksLost
        expr: |
          sum by (universe) (rate(ipca_ticks_total{outcome=~"rejected|late_dropped"}[5m]))
            / sum by (universe) (rate(ipca_ticks_total{outcome!~"heartbeat|action"}[5m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.universe }} rejects or drops over 1% of its ticks."
          action: Read the reasons in the dead-letter topic; if the ticks are late, raise --lateness.

      - alert: IpcaLateTicks
        expr: |
          sum by (universe) (increase(ipca_ticks_total{outcome=~"late|late_dropped"}[15m]))
            / sum by (universe) (increase(ipca_ticks_total{outcome!~"heartbeat|action"}[15m])) > 0.001
        labels: { severity: warning }
        annotations:
          summary: Some bars of {{ $labels.universe }} closed before all their ticks had come.
          action: Read the late-ticks topic, then raise --lateness, or --idle-after if the bars were forced.

      - alert: IpcaOddTicks
        expr: sum by (universe, kind) (increase(ipca_oddities_total{kind!="forced_bar"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.universe }} has met a {{ $labels.kind }}."
          action: Mend the producer's clock for strays; for ties, key messages by symbol or name an id.

      - alert: IpcaNoTickUsed
        expr: |
          sum by (universe) (increase(ipca_ticks_total{outcome=~"left_out|repeated|unlisted"}[15m])) > 0
            unless sum by (universe) (increase(ipca_ticks_total{outcome=~"used|out_of_hours"}[15m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.universe }} reads messages but uses none."
          action: Compare --where, --symbols and the id in --columns with the messages.

      - alert: IpcaStandbyUnfit
        expr: max by (universe) (ipca_universe_refused) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A worker could not run {{ $labels.universe }} if it had to.
          action: Its /readyz gives the reason. Mend that and restart it.

      - alert: IpcaUniverseUnowned
        expr: max by (universe) (ipca_universe_owned) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No worker owns {{ $labels.universe }}.
          action: Ask each worker's /readyz whether it reaches the brokers and is in its group.

      - alert: IpcaNoWorkers
        expr: absent(ipca_universe_owned)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No worker answers Prometheus.
          action: Start a worker; it goes on from the last commit.
