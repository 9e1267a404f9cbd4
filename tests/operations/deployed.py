"""The files that an operator installs."""

from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
UNITS = REPO / "deploy/systemd"
CONFIG = REPO / "deploy/prometheus/prometheus.yml"
RULES = REPO / "deploy/prometheus/fumehood.rules.yml"
RULE_TESTS = REPO / "deploy/prometheus/fumehood.rules.test.yml"
DASHBOARD = REPO / "deploy/grafana/fumehood.json"
RUNBOOK = REPO / "docs/operations.md"
EXPORTER_ADDRESS = "127.0.0.1:9876"
