# promtool test rules fumehood.rules.test.yml
# In `values`, 0x9 is ten zeros and _x9 is nine minutes without a sample.
rule_files:
  - fumehood.rules.yml

tests:
  - name: a healthy host with old counts raises nothing, from the first scrape on
    interval: 1m
    input_series:
      - {series: 'up{job="fumehood", instance="a"}', values: 1x40}
      - {series: 'fumehood_enforcement_up{job="fumehood", instance="a", backend="bpf-lsm"}', values: 1x40}
      - {series: 'fumehood_canary_timestamp_seconds{job="fumehood", instance="a", backend="bpf-lsm"}', values: 0+60x40}
      - {series: 'fumehood_canary_timestamp_seconds{job="fumehood", instance="a", backend="namespace"}', values: 0x40}
      - {series: 'fumehood_engine_attempts_total{job="fumehood", instance="a", profile="ci"}', values: 7x40}
      - {series: 'fumehood_events_lost_total{job="fumehood", instance="a", profile="ci"}', values: 7x40}
      - {series: 'fumehood_denials_total{job="fumehood", instance="a", profile="ci", kind="write", enforced="true"}', values: 900+5x40}
      - {series: 'fumehood_denials_total{job="fumehood", instance="a", profile="ci", kind="write", enforced="false"}', values: 0+900x40}
      - {series: 'fumehood_sessions_ended_total{job="fumehood", instance="a", profile="ci", outcome="abandoned"}', values: 7x40}
      - {series: 'fumehood_sessions_ended_total{job="fumehood", instance="a", profile="ci", outcome="failed"}', values: 0+1x40}
      - {series: 'fumehood_sessions{job="fumehood", instance="a", profile="ci", state="running"}', values: 3x40}
      - {series: 'fumehood_sessions{job="fumehood", instance="a", profile="ci", state="abandoned"}', values: 0x40}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[1h])', eval_time: 40m, exp_samples: []}

  - name: each way for enforcement to be down or unknown
    interval: 1m
    input_series:
      - {series: 'up{job="fumehood", instance="failing"}', values: 1x20}
      - {series: 'fumehood_enforcement_up{job="fumehood", instance="failing", backend="bpf-lsm"}', values: 1x9 0x10}
      - {series: 'fumehood_canary_timestamp_seconds{job="fumehood", instance="failing", backend="bpf-lsm"}', values: 0+60x20}
      - {series: 'fumehood_host_policy_broken{job="fumehood", instance="failing"}', values: 0x20}
      - {series: 'fumehood_enforcement_up{job="fumehood", instance="typo", backend="bpf-lsm"}', values: 1x9 0x10}
      - {series: 'fumehood_host_policy_broken{job="fumehood", instance="typo"}', values: 0x9 1x10}
      - {series: 'up{job="fumehood", instance="stale"}', values: 1x20}
      - {series: 'fumehood_canary_timestamp_seconds{job="fumehood", instance="stale", backend="bpf-lsm"}', values: 0x20}
      - {series: 'up{job="fumehood", instance="bare"}', values: 1x20}
      - {series: 'up{job="fumehood", instance="dead"}', values: 1x7 0 1 0x10}
      - {series: 'up{job="node", instance="another-job"}', values: 0x20}
    alert_rule_test:
      - {alertname: FumehoodEnforcementDown, eval_time: 9m, exp_alerts: []}
      - alertname: FumehoodEnforcementDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: fumehood, instance: failing, backend: bpf-lsm, severity: critical, reason: failing}
            exp_annotations:
              summary: On failing, bpf-lsm failed its canary or lost its programs.
              runbook: &down docs/operations.md#fumehoodenforcementdown
          - exp_labels: {job: fumehood, instance: typo, severity: critical, reason: host-policy}
            exp_annotations: {summary: No session can start on typo under its /etc/fumehood/policy.toml., runbook: *down}
          - exp_labels: {job: fumehood, instance: stale, severity: critical, reason: stale-canary}
            exp_annotations: {summary: No canary has run on stale for over 15 minutes., runbook: *down}
          - exp_labels: {job: fumehood, instance: bare, severity: critical, reason: no-canary}
            exp_annotations: {summary: No canary has ever run on bare., runbook: *down}
          - exp_labels: {job: fumehood, instance: dead, severity: critical, reason: no-exporter}
            exp_annotations: {summary: No exporter answers at dead., runbook: *down}

  - name: the job has no target
    interval: 1m
    input_series:
      - {series: 'up{job="node", instance="a"}', values: 1x5}
    alert_rule_test:
      - alertname: FumehoodEnforcementDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: fumehood, severity: critical, reason: no-exporter}
            exp_annotations: {summary: No exporter answers at any address., runbook: *down}

  - name: an attempt on the engine fires for ten minutes
    interval: 1m
    input_series:
      - {series: 'up{job="fumehood", instance="a"}', values: 1x40}
      - {series: 'fumehood_engine_attempts_total{job="fumehood", instance="a", profile="ci"}', values: 0x19 1x20}
    alert_rule_test:
      - {alertname: FumehoodDockerSocketAttempt, eval_time: 19m, exp_alerts: []}
      - alertname: FumehoodDockerSocketAttempt
        eval_time: 20m
        exp_alerts: &attempt
          - exp_labels: {job: fumehood, instance: a, profile: ci, severity: critical}
            exp_annotations:
              summary: A session of ci on a tried a container engine's socket.
              runbook: docs/operations.md#fumehooddockersocketattempt
      - {alertname: FumehoodDockerSocketAttempt, eval_time: 29m, exp_alerts: *attempt}
      - {alertname: FumehoodDockerSocketAttempt, eval_time: 30m, exp_alerts: []}

  - name: an unexpected read of a secret fires, and expected ones never do
    interval: 1m
    input_series:
      - {series: 'up{job="fumehood", instance="a"}', values: 1x40}
      - {series: 'fumehood_secret_reads_total{job="fumehood", instance="a", profile="ci", expected="true"}', values: 0+9x40}
      - {series: 'fumehood_secret_reads_total{job="fumehood", instance="a", profile="ci", expected="false"}', values: 0x19 1x20}
    alert_rule_test:
      - {alertname: FumehoodSecretOpened, eval_time: 19m, exp_alerts: []}
      - alertname: FumehoodSecretOpened
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: fumehood, instance: a, profile: ci, severity: warning}
            exp_annotations:
              summary: A session of ci on a opened a secret unexpectedly.
              runbook: docs/operations.md#fumehoodsecretopened
      - {alertname: FumehoodSecretOpened, eval_time: 30m, exp_alerts: []}

  - name: a new profile's first sample counts in full, even on a new host
    interval: 1m
    input_series:
      - {series: 'up{job="fumehood", instance="a"}', values: 1x20}
      - {series: 'fumehood_engine_attempts_total{job="fumehood", instance="a", profile="ci"}', values: _x2 1x18}
      - {series: 'fumehood_events_lost_total{job="fumehood", instance="a", profile="ci"}', values: _x2 40x18}
      - {series: 'fumehood_denials_total{job="fumehood", instance="a", profile="ci", kind="write", enforced="true"}', values: _x2 100x18}
      - {series: 'fumehood_sessions_ended_total{job="fumehood", instance="a", profile="ci", outcome="abandoned"}', values: _x2 1x18}
    alert_rule_test:
      - {alertname: FumehoodDockerSocketAttempt, eval_time: 2m, exp_alerts: *attempt}
      - alertname: FumehoodEventsLost
        eval_time: 2m
        exp_alerts: &lost
          - exp_labels: {job: fumehood, instance: a, profile: ci, severity: warning}
            exp_annotations:
              summary: Records of ci on a lost 40 events in 10 minutes.
              runbook: docs/operations.md#fumehoodeventslost
      - alertname: FumehoodDenialBurst
        eval_time: 2m
        exp_alerts: &burst
          - exp_labels: {job: fumehood, instance: a, profile: ci, severity: warning}
            exp_annotations:
              summary: Sessions of ci on a had 100 denials in 10 minutes.
              runbook: docs/operations.md#fumehooddenialburst
      - alertname: FumehoodAbandonedSessions
        eval_time: 2m
        exp_alerts: &abandoned
          - exp_labels: {job: fumehood, instance: a, profile: ci, severity: warning}
            exp_annotations:
              summary: A session of ci on a lost its supervisor.
              runbook: docs/operations.md#fumehoodabandonedsessions
    promql_expr_test:
      - {expr: 'ALERTS{alertname!="FumehoodEnforcementDown"}', eval_time: 12m, exp_samples: []}

  - name: after an outage of the exporter, only what happened meanwhile fires
    interval: 1m
    input_series:
      - {series: 'up{job="fumehood", instance="a"}', values: 1x4 0x24 1x5}
      - {series: 'fumehood_engine_attempts_total{job="fumehood", instance="a", profile="ci"}', values: 3x4 stale _x24 4x5}
      - {series: 'fumehood_engine_attempts_total{job="fumehood", instance="a", profile="calm"}', values: 3x4 stale _x24 3x5}
      - {series: 'fumehood_events_lost_total{job="fumehood", instance="a", profile="ci"}', values: 5x4 stale _x24 45x5}
    alert_rule_test:
      - {alertname: FumehoodDockerSocketAttempt, eval_time: 30m, exp_alerts: *attempt}
      - {alertname: FumehoodEventsLost, eval_time: 30m, exp_alerts: *lost}

  - name: wiped counters raise nothing and hide nothing
    interval: 1m
    input_series:
      - {series: 'up{job="fumehood", instance="a"}', values: 1x25}
      - {series: 'fumehood_engine_attempts_total{job="fumehood", instance="a", profile="ci"}', values: 9x19 0 0 1x3}
    alert_rule_test:
      - {alertname: FumehoodDockerSocketAttempt, eval_time: 21m, exp_alerts: []}
      - {alertname: FumehoodDockerSocketAttempt, eval_time: 22m, exp_alerts: *attempt}

  - name: a burst is a hundred denials of any kinds
    interval: 1m
    input_series:
      - {series: 'up{job="fumehood", instance="a"}', values: 1x20}
      - {series: 'fumehood_denials_total{job="fumehood", instance="a", profile="ci", kind="write", enforced="true"}', values: 500x14 560x5}
      - {series: 'fumehood_denials_total{job="fumehood", instance="a", profile="ci", kind="exec", enforced="true"}', values: 0x14 39 40x4}
    alert_rule_test:
      - {alertname: FumehoodDenialBurst, eval_time: 15m, exp_alerts: []}
      - {alertname: FumehoodDenialBurst, eval_time: 16m, exp_alerts: *burst}

  - name: an abandoned session is one alert, until ten minutes after it is reaped
    interval: 1m
    input_series:
      - {series: 'up{job="fumehood", instance="a"}', values: 1x40}
      - {series: 'fumehood_sessions{job="fumehood", instance="a", profile="ci", state="abandoned"}', values: 0x4 1x19 0x15}
      - {series: 'fumehood_sessions_ended_total{job="fumehood", instance="a", profile="ci", outcome="abandoned"}', values: 0x24 1x15}
    alert_rule_test:
      - {alertname: FumehoodAbandonedSessions, eval_time: 4m, exp_alerts: []}
      - {alertname: FumehoodAbandonedSessions, eval_time: 5m, exp_alerts: *abandoned}
      - {alertname: FumehoodAbandonedSessions, eval_time: 34m, exp_alerts: *abandoned}
      - {alertname: FumehoodAbandonedSessions, eval_time: 35m, exp_alerts: []}

  - name: a supervisor that is silent for longer than a big session's end takes
    interval: 1m
    input_series:
      - {series: 'fumehood_event_lag_seconds{job="fumehood", instance="a", profile="ci"}', values: 0 60 120 0+60x6}
    alert_rule_test:
      - {alertname: FumehoodSupervisorStalled, eval_time: 6m, exp_alerts: []}
      - alertname: FumehoodSupervisorStalled
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: fumehood, instance: a, profile: ci, severity: warning}
            exp_annotations:
              summary: A supervisor of ci on a has stopped recording.
              runbook: docs/operations.md#fumehoodsupervisorstalled

  - name: an ask that is settled at once raises nothing
    interval: 1m
    input_series:
      - {series: 'fumehood_asks_pending{job="fumehood", instance="a", profile="ci"}', values: 0 1 0 0 1x3 0}
    alert_rule_test:
      - {alertname: FumehoodAsksWaiting, eval_time: 5m, exp_alerts: []}
      - alertname: FumehoodAsksWaiting
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: fumehood, instance: a, profile: ci, severity: warning}
            exp_annotations:
              summary: A session of ci on a waits for a person.
              runbook: docs/operations.md#fumehoodaskswaiting
      - {alertname: FumehoodAsksWaiting, eval_time: 8m, exp_alerts: []}

  - name: a follower outlasts a short outage, and not a long one
    interval: 1m
    input_series:
      - {series: 'fumehood_follower_lag_seconds{job="fumehood", instance="a", follower="siem"}', values: 0+60x7 0+60x12}
      - {series: 'fumehood_follower_missed_total{job="fumehood", instance="a", follower="siem"}', values: 0x18 2x2}
    alert_rule_test:
      - {alertname: FumehoodFollowerBehind, eval_time: 7m, exp_alerts: []}
      - {alertname: FumehoodFollowerMissedRecords, eval_time: 18m, exp_alerts: []}
      - alertname: FumehoodFollowerBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: fumehood, instance: a, follower: siem, severity: warning}
            exp_annotations:
              summary: The follower siem on a is not delivering events.
              runbook: docs/operations.md#fumehoodfollowerbehind
      - alertname: FumehoodFollowerMissedRecords
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: fumehood, instance: a, follower: siem, severity: warning}
            exp_annotations:
              summary: The follower siem on a came too late for a record.
              runbook: docs/operations.md#fumehoodfollowermissedrecords

  - name: an archive that has had no whole run for six hours
    interval: 1m
    input_series:
      - {series: 'fumehood_archive_lag_seconds{job="fumehood", instance="a", archive="srv"}', values: 21000+60x30}
    alert_rule_test:
      - {alertname: FumehoodArchiveBehind, eval_time: 10m, exp_alerts: []}
      - alertname: FumehoodArchiveBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: fumehood, instance: a, archive: srv, severity: warning}
            exp_annotations:
              summary: The archive srv lacks sessions of a.
              runbook: docs/operations.md#fumehoodarchivebehind
