# For `promtool test rules`. A check without exp_alerts expects silence.
rule_files: [../../../deploy/monitoring/alerts.yaml]
tests:
  - name: a node that is down
    interval: 1m
    input_series:
      - series: 'up{job="glance", instance="a"}'
        values: 0x10
      - series: 'up{job="glance", instance="b"}'
        values: 1x10
      - series: 'up{job="other", instance="a"}'
        values: 0x10
    alert_rule_test:
      - {alertname: GlanceDown, eval_time: 4m}
      - alertname: GlanceDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: glance, instance: a, severity: critical}
            exp_annotations:
              summary: a does not answer scrapes.
  - name: a part that fails, which also explains the series that are missing
    interval: 1m
    input_series:
      - series: 'glance_ready{job="glance", instance="a", part="database"}'
        values: 0x20 1x20
      - series: 'glance_ready{job="glance", instance="a", part="store"}'
        values: 1x40
      - series: 'glance_series_unreadable{job="glance", instance="a", series="glance_images"}'
        values: 1x40
    alert_rule_test:
      - {alertname: GlanceNotReady, eval_time: 21m}
      - alertname: GlanceNotReady
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: glance, instance: a, part: database, severity: critical}
            exp_annotations:
              summary: a cannot use its database. GET /readiness says why.
      - {alertname: GlanceSeriesUnreadable, eval_time: 20m}
      - alertname: GlanceSeriesUnreadable
        eval_time: 37m
        exp_alerts:
          - exp_labels: {job: glance, instance: a, series: glance_images, severity: warning}
            exp_annotations:
              summary: a cannot read glance_images, so alerts on it are silent.
  - name: errors of the API count, and those of probes do not
    interval: 1m
    input_series:
      - series: 'glance_http_requests_total{job="glance", instance="a", route="/v2/images", code="200"}'
        values: 0+90x40
      - series: 'glance_http_requests_total{job="glance", instance="a", route="/v2/images", code="503"}'
        values: 0x20 10+10x20
      - series: 'glance_http_requests_total{job="glance", instance="a", route="/readiness", code="503"}'
        values: 0+100x40
    alert_rule_test:
      - {alertname: GlanceServerErrors, eval_time: 20m}
      - alertname: GlanceServerErrors
        eval_time: 39m
        exp_alerts:
          - exp_labels: {job: glance, severity: critical}
            exp_annotations:
              summary: 10% of the requests get a 5xx.
  - name: slow shows count, and slow downloads do not
    interval: 1m
    input_series:
      - series: 'glance_http_request_duration_seconds_bucket{job="glance", instance="a", method="GET", route="/v2/images/{image_id}", le="1.0"}'
        values: 0+10x20 200x30
      - series: 'glance_http_request_duration_seconds_bucket{job="glance", instance="a", method="GET", route="/v2/images/{image_id}", le="2.5"}'
        values: 0+10x50
      - series: 'glance_http_request_duration_seconds_bucket{job="glance", instance="a", method="GET", route="/v2/images/{image_id}", le="+Inf"}'
        values: 0+10x50
      - series: 'glance_http_request_duration_seconds_bucket{job="glance", instance="a", method="GET", route="/v2/images/{image_id}/file", le="1.0"}'
        values: 0x50
      - series: 'glance_http_request_duration_seconds_bucket{job="glance", instance="a", method="GET", route="/v2/images/{image_id}/file", le="2.5"}'
        values: 0+10x50
      - series: 'glance_http_request_duration_seconds_bucket{job="glance", instance="a", method="GET", route="/v2/images/{image_id}/file", le="+Inf"}'
        values: 0+10x50
    alert_rule_test:
      - {alertname: GlanceSlowRequests, eval_time: 20m}
      - alertname: GlanceSlowRequests
        eval_time: 45m
        exp_alerts:
          - exp_labels: {job: glance, severity: warning}
            exp_annotations:
              summary: Over 1% of the requests that list or show images take more than a second.
  - name: a queue that does not empty
    interval: 1m
    input_series:
      - series: 'glance_transfers_waiting{job="glance", instance="a", direction="upload"}'
        values: 3x40
      - series: 'glance_transfers_waiting{job="glance", instance="a", direction="download"}'
        values: 3x20 0 3x20
    alert_rule_test:
      - {alertname: GlanceTransfersWaiting, eval_time: 29m}
      - alertname: GlanceTransfersWaiting
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: glance, instance: a, direction: upload, severity: warning}
            exp_annotations:
              summary: a has had uploads waiting for half an hour.
  - name: a method that always fails, and one that sometimes does
    interval: 1m
    input_series:
      - series: 'glance_imports_total{job="glance", instance="a", method="web-download", result="failure"}'
        values: 0+1x20
      - series: 'glance_imports_total{job="glance", instance="a", method="web-download", result="success"}'
        values: 0x20
      - series: 'glance_imports_total{job="glance", instance="a", method="copy-image", result="failure"}'
        values: 0+1x20
      - series: 'glance_imports_total{job="glance", instance="a", method="copy-image", result="success"}'
        values: 0+1x20
    alert_rule_test:
      - {alertname: GlanceImportsFailing, eval_time: 2m}
      - alertname: GlanceImportsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: glance, method: web-download, severity: warning}
            exp_annotations:
              summary: Every import by web-download in the last hour has failed.
  - name: a store that keeps failing, and one that failed once
    interval: 1m
    input_series:
      - series: 'glance_store_errors_total{job="glance", instance="a", store="s3"}'
        values: 0+1x30
      - series: 'glance_store_errors_total{job="glance", instance="a", store="fast"}'
        values: 0 1x30
    alert_rule_test:
      - {alertname: GlanceStoreErrors, eval_time: 10m}
      - alertname: GlanceStoreErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: glance, store: s3, severity: warning}
            exp_annotations:
              summary: Calls to store s3 keep failing.
  - name: disks that fill
    interval: 1m
    input_series:
      - series: 'glance_store_free_bytes{job="glance", instance="a", store="fast"}'
        values: 5x20
      - series: 'glance_store_bytes{job="glance", instance="a", store="fast"}'
        values: 95x20
      - series: 'glance_store_free_bytes{job="glance", instance="a", store="big"}'
        values: 11x20
      - series: 'glance_store_bytes{job="glance", instance="a", store="big"}'
        values: 89x20
      - series: 'glance_staging_free_bytes{job="glance", instance="a"}'
        values: 1000000000x20
      - series: 'glance_staging_free_bytes{job="glance", instance="b"}'
        values: 1100000000x20
    alert_rule_test:
      - {alertname: GlanceStoreFillingUp, eval_time: 14m}
      - alertname: GlanceStoreFillingUp
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: glance, instance: a, store: fast, severity: warning}
            exp_annotations:
              summary: Store fast has 5% free on a.
      - {alertname: GlanceStagingFillingUp, eval_time: 14m}
      - alertname: GlanceStagingFillingUp
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: glance, instance: a, severity: warning}
            exp_annotations:
              summary: The staging folder of a has less than 1 GiB free.
  - name: damage that two nodes report is one alert, and damage that heals is none
    interval: 1m
    input_series:
      - series: 'glance_damaged_copies{job="glance", instance="a", store="fast"}'
        values: 1x20
      - series: 'glance_damaged_copies{job="glance", instance="b", store="fast"}'
        values: 1x20
      - series: 'glance_damaged_copies{job="glance", instance="a", store="big"}'
        values: 1 0x20
    alert_rule_test:
      - {alertname: GlanceDamagedCopies, eval_time: 14m}
      - alertname: GlanceDamagedCopies
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: glance, store: fast, severity: critical}
            exp_annotations:
              summary: Store fast has damaged copies that were not healed. Run glance-manage store check.
  - name: recoveries
    interval: 1m
    input_series:
      - series: 'glance_recoveries_total{job="glance", instance="a", result="success"}'
        values: 0x5 1x90
      - series: 'glance_recoveries_total{job="glance", instance="a", result="failure"}'
        values: 0+1x40
    alert_rule_test:
      - {alertname: GlanceWorkersDying, eval_time: 80m}
      - alertname: GlanceWorkersDying
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: glance, severity: warning}
            exp_annotations:
              summary: A worker died, or lost its database, in the middle of its work.
      - {alertname: GlanceRecoveryFailing, eval_time: 20m}
      - alertname: GlanceRecoveryFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: glance, severity: warning}
            exp_annotations:
              summary: The work of a dead worker cannot be cleaned up. The log says why.
  - name: a source that has failed for two days, beside one that works
    interval: 5m
    input_series:
      - series: 'glance_subscription_last_success_timestamp_seconds{job="glance", family="old", project="p"}'
        values: 0x620
      - series: 'glance_subscription_last_success_timestamp_seconds{job="glance", family="fresh", project="p"}'
        values: 0+300x620
    alert_rule_test:
      - {alertname: GlanceSubscriptionStale, eval_time: 47h}
      - alertname: GlanceSubscriptionStale
        eval_time: 50h
        exp_alerts:
          - exp_labels: {job: glance, family: old, project: p, severity: warning}
            exp_annotations:
              summary: Family old is not kept current. Its last_error says why.
  - name: the first notification that is dropped
    interval: 1m
    input_series:
      - series: 'glance_notifications_dropped_total{job="glance", instance="a"}'
        values: 0x5 1x30
    alert_rule_test:
      - {alertname: GlanceNotificationsDropped, eval_time: 30m}
      - alertname: GlanceNotificationsDropped
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: glance, severity: warning}
            exp_annotations:
              summary: Notifications were dropped, so their consumers have missed changes.
