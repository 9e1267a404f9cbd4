# Complete as it stands. To add Fumehood to your own Prometheus, copy the rule file and the job.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - fumehood.rules.yml

scrape_configs:
  # The rules and the dashboard select this name.
  - job_name: fumehood
    static_configs:
      - targets: ["127.0.0.1:9876"]
