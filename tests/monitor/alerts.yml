# promtool test rules tests/monitor/alerts.yml
# In each case the universe `bad` should fire and the others should not.
rule_files: [../../docker/prometheus/alerts.yml]

tests:
  - name: drift fires for a quarter of an hour, and not for a restart
    interval: 1m
    input_series:
      - { series: 'ipca_drift_alarms_total{universe="bad"}', values: 0x9 1x30 }
      - { series: 'ipca_drift_alarms_total{universe="restarted"}', values: 3x9 0x30 }
    alert_rule_test:
      - { alertname: IpcaFactorDrift, eval_time: 30m }
      - alertname: IpcaFactorDrift
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, universe: bad }
            exp_annotations:
              summary: The factors of bad have changed.
              action: Trust its z-scores and hedges less until co-movement is back at its usual level.

  - name: k must stay at a ceiling above zero
    interval: 1m
    input_series:
      - { series: 'ipca_k{universe="bad"}', values: 32x60 }
      - { series: 'ipca_k_ceiling{universe="bad"}', values: 32x60 }
      - { series: 'ipca_k{universe="below"}', values: 31x60 }
      - { series: 'ipca_k_ceiling{universe="below"}', values: 32x60 }
      - { series: 'ipca_k{universe="lone"}', values: 0x60 }
      - { series: 'ipca_k_ceiling{universe="lone"}', values: 0x60 }
    alert_rule_test:
      - { alertname: IpcaKAtCeiling, eval_time: 20m }
      - alertname: IpcaKAtCeiling
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, universe: bad }
            exp_annotations:
              summary: bad may have more factors than are being removed.
              action: Raise --k-max, or add symbols if k is already half of their number.

  - name: a wait is judged against the length of a bar
    interval: 1m
    input_series:
      - { series: 'ipca_output_wait_seconds{universe="bad"}', values: 0+60x10 }
      - { series: 'ipca_bar_length_seconds{universe="bad"}', values: 60x10 }
      - { series: 'ipca_output_wait_seconds{universe="hourly"}', values: 0+60x10 }
      - { series: 'ipca_bar_length_seconds{universe="hourly"}', values: 3600x10 }
    alert_rule_test:
      - { alertname: IpcaOutputStalled, eval_time: 3m }
      - alertname: IpcaOutputStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, universe: bad }
            exp_annotations:
              summary: bad reads ticks but sends no bars.
              action: Look for a partition whose stamps stand still or run behind the others, and mend its producer.

  - name: a short restore is not an outage
    interval: 1m
    input_series:
      - { series: 'ipca_universe_up{universe="bad"}', values: 0x10 }
      - { series: 'ipca_universe_up{universe="restored"}', values: 0 0 1x8 }
    alert_rule_test:
      - { alertname: IpcaUniverseDown, eval_time: 2m }
      - alertname: IpcaUniverseDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, universe: bad }
            exp_annotations:
              summary: bad has an owner but is not running.
              action: Any worker's page gives the cause and the remedy, and so does the owner's /readyz.

  - name: lag must last
    interval: 1m
    input_series:
      - { series: 'ipca_consumer_lag_messages{universe="bad"}', values: 500000x10 }
      - { series: 'ipca_consumer_lag_messages{universe="recovered"}', values: 500000x2 10x8 }
    alert_rule_test:
      - { alertname: IpcaConsumerLag, eval_time: 4m }
      - alertname: IpcaConsumerLag
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, universe: bad }
            exp_annotations:
              summary: bad is far behind its input.
              action: Unless it is catching up, give it a worker of its own or send ticks in Arrow batches.

  - name: lost ticks count as a share of all
    interval: 1m
    input_series:
      - { series: 'ipca_ticks_total{universe="bad",outcome="used"}', values: 0+1000x10 }
      - { series: 'ipca_ticks_total{universe="bad",outcome="rejected",reason="bad_price"}', values: 0+8x10 }
      - { series: 'ipca_ticks_total{universe="bad",outcome="late_dropped"}', values: 0+8x10 }
      - { series: 'ipca_ticks_total{universe="busy",outcome="used"}', values: 0+100000x10 }
      - { series: 'ipca_ticks_total{universe="busy",outcome="rejected",reason="bad_price"}', values: 0+50x10 }
    alert_rule_test:
      - { alertname: IpcaTicksLost, eval_time: 4m }
      - alertname: IpcaTicksLost
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, universe: bad }
            exp_annotations:
              summary: bad rejects or drops over 1% of its ticks.
              action: Read the reasons in the dead-letter topic; if the ticks are late, raise --lateness.

  - name: one owner among the workers is enough
    interval: 1m
    input_series:
      - { series: 'ipca_universe_owned{universe="bad",instance="a"}', values: 1x4 0x5 }
      - { series: 'ipca_universe_owned{universe="bad",instance="b"}', values: 0x10 }
      - { series: 'ipca_universe_owned{universe="moved",instance="a"}', values: 1x4 0x5 }
      - { series: 'ipca_universe_owned{universe="moved",instance="b"}', values: 0x4 1x5 }
    alert_rule_test:
      - { alertname: IpcaUniverseUnowned, eval_time: 4m }
      - alertname: IpcaUniverseUnowned
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, universe: bad }
            exp_annotations:
              summary: No worker owns bad.
              action: Ask each worker's /readyz whether it reaches the brokers and is in its group.

  - name: the last worker vanishes
    interval: 1m
    input_series:
      - { series: 'ipca_universe_owned{universe="bad"}', values: 1x4 stale }
    alert_rule_test:
      - { alertname: IpcaNoWorkers, eval_time: 4m }
      - alertname: IpcaNoWorkers
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No worker answers Prometheus.
              action: Start a worker; it goes on from the last commit.

  - name: one burst of late ticks is enough
    interval: 1m
    input_series:
      - { series: 'ipca_ticks_total{universe="bad",outcome="used"}', values: 0+1000x10 }
      - { series: 'ipca_ticks_total{universe="bad",outcome="late"}', values: 0x4 200x5 }
      - { series: 'ipca_ticks_total{universe="busy",outcome="used"}', values: 0+1000x10 }
      - { series: 'ipca_ticks_total{universe="busy",outcome="late"}', values: 0x4 1x5 }
    alert_rule_test:
      - alertname: IpcaLateTicks
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: warning, universe: bad }
            exp_annotations:
              summary: Some bars of bad closed before all their ticks had come.
              action: Read the late-ticks topic, then raise --lateness, or --idle-after if the bars were forced.

  - name: a stray is odd, but a quiet partition's forced bars are not
    interval: 1m
    input_series:
      - { series: 'ipca_oddities_total{universe="bad",kind="stray_stamp"}', values: 0x4 1x5 }
      - { series: 'ipca_oddities_total{universe="quiet",kind="forced_bar"}', values: 0+1x10 }
    alert_rule_test:
      - alertname: IpcaOddTicks
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: warning, universe: bad, kind: stray_stamp }
            exp_annotations:
              summary: bad has met a stray_stamp.
              action: Mend the producer's clock for strays; for ties, key messages by symbol or name an id.

  - name: leaving out every tick is a mistake
    interval: 1m
    input_series:
      - { series: 'ipca_ticks_total{universe="bad",outcome="left_out"}', values: 0+10x10 }
      - { series: 'ipca_ticks_total{universe="bad",outcome="used"}', values: 0x10 }
      - { series: 'ipca_ticks_total{universe="mixed",outcome="left_out"}', values: 0+10x10 }
      - { series: 'ipca_ticks_total{universe="mixed",outcome="used"}', values: 0+1x10 }
    alert_rule_test:
      - alertname: IpcaNoTickUsed
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: warning, universe: bad }
            exp_annotations:
              summary: bad reads messages but uses none.
              action: Compare --where, --symbols and the id in --columns with the messages.

  - name: one unfit worker is enough
    interval: 1m
    input_series:
      - { series: 'ipca_universe_refused{universe="bad",instance="a"}', values: 1x5 }
      - { series: 'ipca_universe_refused{universe="bad",instance="b"}', values: 0x5 }
      - { series: 'ipca_universe_refused{universe="fine",instance="a"}', values: 0x5 }
    alert_rule_test:
      - alertname: IpcaStandbyUnfit
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, universe: bad }
            exp_annotations:
              summary: A worker could not run bad if it had to.
              action: Its /readyz gives the reason. Mend that and restart it.
