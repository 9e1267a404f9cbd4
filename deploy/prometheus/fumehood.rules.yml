groups:
  - name: fumehood
    rules:
      # How far a counter rose in ten minutes. increase() would miss a series whose first sample is above zero,
      # as when a new profile's first session is the one at fault. Each rule takes the first of these that exists:
      #   1. the rise since the last sample before those minutes, which spans an outage of the exporter;
      #   2. the whole value, if a good scrape in those minutes lacked the series, so that it is new;
      #   3. the rise within those minutes, for a host that is new to Prometheus or whose counters were wiped.
      - record: fumehood:engine_attempts:rise10m
        expr: |
          fumehood_engine_attempts_total
            - last_over_time(fumehood_engine_attempts_total[1h] offset 10m) >= 0
          or fumehood_engine_attempts_total
            and count_over_time(fumehood_engine_attempts_total[10m])
              < on (job, instance) group_left sum_over_time(up{job="fumehood"}[10m])
          or fumehood_engine_attempts_total
            - min_over_time(fumehood_engine_attempts_total[10m])

      - record: fumehood:events_lost:rise10m
        expr: |
          fumehood_events_lost_total
            - last_over_time(fumehood_events_lost_total[1h] offset 10m) >= 0
          or fumehood_events_lost_total
            and count_over_time(fumehood_events_lost_total[10m])
              < on (job, instance) group_left sum_over_time(up{job="fumehood"}[10m])
          or fumehood_events_lost_total
            - min_over_time(fumehood_events_lost_total[10m])

      - record: fumehood:denials:rise10m
        expr: |
          fumehood_denials_total{enforced="true"}
            - last_over_time(fumehood_denials_total{enforced="true"}[1h] offset 10m) >= 0
          or fumehood_denials_total{enforced="true"}
            and count_over_time(fumehood_denials_total{enforced="true"}[10m])
              < on (job, instance) group_left sum_over_time(up{job="fumehood"}[10m])
          or fumehood_denials_total{enforced="true"}
            - min_over_time(fumehood_denials_total{enforced="true"}[10m])

      - record: fumehood:secret_reads:rise10m
        expr: |
          fumehood_secret_reads_total{expected="false"}
            - last_over_time(fumehood_secret_reads_total{expected="false"}[1h] offset 10m) >= 0
          or fumehood_secret_reads_total{expected="false"}
            and count_over_time(fumehood_secret_reads_total{expected="false"}[10m])
              < on (job, instance) group_left sum_over_time(up{job="fumehood"}[10m])
          or fumehood_secret_reads_total{expected="false"}
            - min_over_time(fumehood_secret_reads_total{expected="false"}[10m])

      - record: fumehood:abandoned:rise10m
        expr: |
          fumehood_sessions_ended_total{outcome="abandoned"}
            - last_over_time(fumehood_sessions_ended_total{outcome="abandoned"}[1h] offset 10m) >= 0
          or fumehood_sessions_ended_total{outcome="abandoned"}
            and count_over_time(fumehood_sessions_ended_total{outcome="abandoned"}[10m])
              < on (job, instance) group_left sum_over_time(up{job="fumehood"}[10m])
          or fumehood_sessions_ended_total{outcome="abandoned"}
            - min_over_time(fumehood_sessions_ended_total{outcome="abandoned"}[10m])

      - alert: FumehoodEnforcementDown
        expr: fumehood_enforcement_up == 0 unless on (job, instance) fumehood_host_policy_broken == 1
        for: 1m
        labels: {severity: critical, reason: failing}
        annotations:
          summary: "On {{ $labels.instance }}, {{ $labels.backend }} failed its canary or lost its programs."
          runbook: docs/operations.md#fumehoodenforcementdown

      - alert: FumehoodEnforcementDown
        expr: fumehood_host_policy_broken == 1
        for: 1m
        labels: {severity: critical, reason: host-policy}
        annotations:
          summary: "No session can start on {{ $labels.instance }} under its /etc/fumehood/policy.toml."
          runbook: docs/operations.md#fumehoodenforcementdown

      # The latest of any back end: one that was used once and never again is no fault.
      - alert: FumehoodEnforcementDown
        expr: time() - max without (backend) (fumehood_canary_timestamp_seconds) > 15 * 60
        for: 2m
        labels: {severity: critical, reason: stale-canary}
        annotations:
          summary: "No canary has run on {{ $labels.instance }} for over 15 minutes."
          runbook: docs/operations.md#fumehoodenforcementdown

      - alert: FumehoodEnforcementDown
        expr: up{job="fumehood"} == 1 unless on (job, instance) fumehood_canary_timestamp_seconds
        for: 10m
        labels: {severity: critical, reason: no-canary}
        annotations:
          summary: "No canary has ever run on {{ $labels.instance }}."
          runbook: docs/operations.md#fumehoodenforcementdown

      - alert: FumehoodEnforcementDown
        expr: up{job="fumehood"} == 0 or absent(up{job="fumehood"})
        for: 2m
        labels: {severity: critical, reason: no-exporter}
        annotations:
          summary: "No exporter answers at {{ or $labels.instance \"any address\" }}."
          runbook: docs/operations.md#fumehoodenforcementdown

      - alert: FumehoodEventsLost
        expr: fumehood:events_lost:rise10m > 0
        labels: {severity: warning}
        annotations:
          summary: "Records of {{ $labels.profile }} on {{ $labels.instance }} lost {{ $value }} events in 10 minutes."
          runbook: docs/operations.md#fumehoodeventslost

      - alert: FumehoodDenialBurst
        expr: sum without (kind, enforced) (fumehood:denials:rise10m) >= 100
        labels: {severity: warning}
        annotations:
          summary: "Sessions of {{ $labels.profile }} on {{ $labels.instance }} had {{ $value }} denials in 10 minutes."
          runbook: docs/operations.md#fumehooddenialburst

      - alert: FumehoodDockerSocketAttempt
        expr: fumehood:engine_attempts:rise10m > 0
        labels: {severity: critical}
        annotations:
          summary: "A session of {{ $labels.profile }} on {{ $labels.instance }} tried a container engine's socket."
          runbook: docs/operations.md#fumehooddockersocketattempt

      - alert: FumehoodSecretOpened
        expr: sum without (expected) (fumehood:secret_reads:rise10m) > 0
        labels: {severity: warning}
        annotations:
          summary: "A session of {{ $labels.profile }} on {{ $labels.instance }} opened a secret unexpectedly."
          runbook: docs/operations.md#fumehoodsecretopened

      # The counter tells of a session that was reaped before the gauge was scraped.
      - alert: FumehoodAbandonedSessions
        expr: |
          sum without (state) (fumehood_sessions{state="abandoned"}) > 0
          or sum without (outcome) (fumehood:abandoned:rise10m) > 0
        labels: {severity: warning}
        annotations:
          summary: "A session of {{ $labels.profile }} on {{ $labels.instance }} lost its supervisor."
          runbook: docs/operations.md#fumehoodabandonedsessions

      # Longer than settling a million files takes.
      - alert: FumehoodSupervisorStalled
        expr: fumehood_event_lag_seconds > 180
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A supervisor of {{ $labels.profile }} on {{ $labels.instance }} has stopped recording."
          runbook: docs/operations.md#fumehoodsupervisorstalled

      # Sooner than the five minutes after which an ask is refused.
      - alert: FumehoodAsksWaiting
        expr: fumehood_asks_pending > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A session of {{ $labels.profile }} on {{ $labels.instance }} waits for a person.
          runbook: docs/operations.md#fumehoodaskswaiting

      # The lag also grows when the follower is dead.
      - alert: FumehoodFollowerBehind
        expr: fumehood_follower_lag_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The follower {{ $labels.follower }} on {{ $labels.instance }} is not delivering events."
          runbook: docs/operations.md#fumehoodfollowerbehind

      - alert: FumehoodFollowerMissedRecords
        expr: increase(fumehood_follower_missed_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The follower {{ $labels.follower }} on {{ $labels.instance }} came too late for a record."
          runbook: docs/operations.md#fumehoodfollowermissedrecords

      # Meanwhile `prune` spares the records, so the disk fills.
      - alert: FumehoodArchiveBehind
        expr: fumehood_archive_lag_seconds > 6 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The archive {{ $labels.archive }} lacks sessions of {{ $labels.instance }}."
          runbook: docs/operations.md#fumehoodarchivebehind
