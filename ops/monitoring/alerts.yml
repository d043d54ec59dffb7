groups:
  - name: rung
    rules:
      - alert: RungDown
        expr: up{job="rung"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "rung does not answer. Run `rung doctor`."}

      - alert: RungSourceDown
        expr: rung_source_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No answer from the {{ $labels.source }}. See `rung logs`."}

      - alert: RungLogDamaged
        expr: rung_log_damaged == 1
        labels: {severity: critical}
        annotations: {summary: "The log has lost events. Run `rung doctor`."}

      - alert: RungWorkerDown
        expr: rung_workers_up == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "No worker answers on {{ $labels.host }}."}

      - alert: RungProcessRestarting
        expr: increase(rung_process_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations: {summary: "A process keeps dying. See `rung logs {{ $labels.process }}`."}

      - alert: RungInteractiveWorkWaits
        expr: rung_queue_age_seconds{priority="interactive"} > 600
        labels: {severity: warning}
        annotations: {summary: "Someone has waited for ten minutes. See `rung top`."}

      - alert: RungQueueStuck
        expr: rung_queue_age_seconds{state=~"host|server|answer|drain"} > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Work waits for a host or a server. See `rung top`."}

      - alert: RungTasksCannotRun
        expr: increase(rung_tasks_ended_total{outcome="environment"}[30m]) > 5
        labels: {severity: warning}
        annotations: {summary: "Tasks end through no fault of a model. Run `rung doctor`."}

      - alert: RungNothingPasses
        expr: >-
          sum by (instance) (increase(rung_tries_total{passed="false"}[2h])) > 200
          unless sum by (instance) (increase(rung_tries_total{passed="true"}[2h])) > 0
        labels: {severity: warning}
        annotations: {summary: "None of 200 tries has passed. See `rung stats`."}

      - alert: RungModelsThrash
        expr: sum by (instance, host) (rate(rung_model_load_seconds_total[30m])) > 0.25
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.host }} spends a quarter of its time on loading models."}

      - alert: RungQuotaNearlySpent
        expr: rung_quota_used_ratio{per="day"} > 0.9
        labels: {severity: warning}
        annotations: {summary: "A day's quota is nearly spent. See `rung quota`."}

      - alert: RungTablesLag
        expr: rung_projection_lag_events > 1000
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The tables are behind the log. See `rung logs projector`."}

      - alert: RungDiskNearlyFull
        expr: rung_disk_free_bytes < 2e9
        labels: {severity: critical}
        annotations: {summary: "The home's disk has under 2 GB left. Try `rung gc`."}

      - alert: RungGpuHot
        expr: rung_gpu_temperature_celsius > 87
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A GPU of {{ $labels.host }} is over 87 degrees."}

      - alert: RungTrainingStalled
        expr: rung_training_idle_seconds > 3600
        labels: {severity: warning}
        annotations: {summary: "A run of training has not moved for an hour. See `rung top`."}

      - alert: RungCanarySetFalls
        expr: rung_canary_set_dropped == 1
        labels: {severity: warning}
        annotations: {summary: "The canary set does worse than after training. See `rung eval`."}
