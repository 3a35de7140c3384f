# Prometheus alert rules; docs/monitoring.md explains them. Only GlanceDown depends on the name of the scrape job.
# Every node reports the same values from the catalog, so those are aggregated with max.
groups:
  - name: glance
    rules:
      - alert: GlanceDown
        expr: up{job="glance"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
      - alert: GlanceNotReady
        expr: glance_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its {{ $labels.part }}. GET /readiness says why."
      - alert: GlanceServerErrors
        expr: |
          sum by (job) (rate(glance_http_requests_total{code=~"5..", route!~"/healthcheck|/readiness"}[5m]))
          / sum by (job) (rate(glance_http_requests_total{route!~"/healthcheck|/readiness"}[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests get a 5xx."
      - alert: GlanceSlowRequests
        expr: |
          histogram_quantile(0.99, sum by (job, le) (rate(
            glance_http_request_duration_seconds_bucket{method="GET", route=~"/v2/images(/[{]image_id[}])?"}[5m]
          ))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the requests that list or show images take more than a second.
      - alert: GlanceTransfersWaiting
        expr: glance_transfers_waiting > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had {{ $labels.direction }}s waiting for half an hour."
      - alert: GlanceImportsFailing
        expr: |
          sum by (job, method) (increase(glance_imports_total{result="failure"}[1h])) >= 5
          and sum by (job, method) (increase(glance_imports_total{result="success"}[1h])) == 0
        labels: {severity: warning}
        annotations:
          summary: "Every import by {{ $labels.method }} in the last hour has failed."
      - alert: GlanceStoreErrors
        expr: sum by (job, store) (rate(glance_store_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Calls to store {{ $labels.store }} keep failing."
      - alert: GlanceStoreFillingUp
        expr: glance_store_free_bytes / (glance_store_free_bytes + glance_store_bytes) < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Store {{ $labels.store }} has {{ $value | humanizePercentage }} free on {{ $labels.instance }}."
      - alert: GlanceStagingFillingUp
        expr: glance_staging_free_bytes < 2^30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The staging folder of {{ $labels.instance }} has less than 1 GiB free."
      - alert: GlanceDamagedCopies
        expr: max by (job, store) (glance_damaged_copies) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Store {{ $labels.store }} has damaged copies that were not healed. Run glance-manage store check."
      - alert: GlanceWorkersDying
        expr: sum by (job) (increase(glance_recoveries_total{result="success"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A worker died, or lost its database, in the middle of its work.
      - alert: GlanceRecoveryFailing
        expr: sum by (job) (increase(glance_recoveries_total{result="failure"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The work of a dead worker cannot be cleaned up. The log says why.
      - alert: GlanceSubscriptionStale
        expr: time() - max by (job, family, project) (glance_subscription_last_success_timestamp_seconds) > 2 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Family {{ $labels.family }} is not kept current. Its last_error says why."
      - alert: GlanceNotificationsDropped
        expr: sum by (job) (increase(glance_notifications_dropped_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Notifications were dropped, so their consumers have missed changes.
      - alert: GlanceSeriesUnreadable
        expr: glance_series_unreadable == 1 unless on (job, instance) glance_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read {{ $labels.series }}, so alerts on it are silent."
