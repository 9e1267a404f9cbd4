"""Which tests `make check` runs, and which of them are worth an emulated guest's time in `make test`.

An entry is a folder, a file or FILE::TEST. tests/unit/test_selection.py fails if one names nothing.
"""

from pathlib import Path

TESTS = Path(__file__).resolve().parent

# The main job of every area, in about two minutes on two cores.
QUICK = (
    "unit",
    "agents/test_hook.py::test_bad_input_gives_status_0_and_no_answer",
    "agents/test_mcp.py::test_the_tools_tell_of_the_session",
    "benchmarks/test_benchmarks.py::test_a_ratio_pairs_each_time_with_its_own_round",
    "conformance/test_audit.py",
    "conformance/test_denies.py::test_each_is_refused",
    "conformance/test_denies.py::test_each_denial_names_its_rule",
    "conformance/test_lab.py",
    "conformance/test_network.py::test_only_listed_addresses_and_its_own_listeners_are_reached",
    "conformance/test_record.py::test_changes_are_net_changes",
    "conformance/test_sockets.py::test_only_allowed_sockets_are_reached",
    "conformance/test_spawns.py::test_a_denied_program_does_not_run",
    "conformance/test_writes.py",
    "docs",
    "gateways/test_docker_sessions.py::test_an_agent_cannot_restart_the_container_that_hosts_it",
    "gateways/test_keys.py::test_the_upstream_gets_the_key_and_cannot_hand_it_back",
    "gateways/test_proxy.py::test_a_host_is_reached_only_when_it_is_listed",
    "guards/test_mutants.py",
    "host/test_choice.py::test_doctor_and_auto_agree",
    "install/test_demo.py::test_it_ends_on_a_receipt_and_leaves_nothing",
    "lifecycle/test_inspect.py::test_the_owner_sees_the_tree_its_figures_and_who_holds_the_port",
    "lifecycle/test_keep.py::test_the_owner_joins_and_stops_a_kept_session_without_root",
    "lifecycle/test_metrics.py::test_the_sums_equal_the_receipts_and_anyone_may_read_them",
    "lifecycle/test_reap.py::test_it_waits_ten_minutes_by_default_and_keeps_the_record",
    "operations/test_exporter.py::test_it_serves_on_loopback_what_the_command_prints_also_after_a_restart",
    "operations/test_otlp.py::test_a_real_session_arrives_as_its_receipt_tells_it",
    "operations/test_prune.py::test_the_oldest_ended_records_go_and_no_live_one",
    "approvals/test_channel.py::test_the_agent_hears_of_its_denials_and_the_receipt_groups_by_call",
    "approvals/test_command_rules.py::test_a_person_decides_before_it_runs",
    "approvals/test_grants.py::test_a_grant_is_the_authority_for_what_follows",
    "policy/test_commands.py",
    "policy/test_learn_from_audit.py::test_a_learnt_policy_lets_the_run_through_and_little_else",
    "records/test_evidence.py::test_a_record_travels_and_tampering_shows",
    "records/test_formats.py",
    "records/test_redo.py::test_redo_takes_back_several_undos_and_spares_what_changed_since",
    "records/test_snapshots.py::test_undo_skips_what_changed_since_and_follows_no_link",
    "report/test_session.py::test_the_summary_leads_with_what_needs_attention",
    "service/test_members.py::test_a_whole_session_needs_no_sudo",
    "upgrades/test_frozen_records.py::test_the_json_has_the_same_values",
    "upgrades/test_late_imports.py::test_a_session_needs_no_installation_once_it_has_started",
    "upgrades/test_release_sessions.py::test_its_sessions_stay_confined_and_recorded",
    "client/test_statuses.py",
    "client/test_sudo.py::test_the_command_is_the_callers",
    "client/test_terminal.py::test_keys_resize_and_job_control",
)
# These need a virtual machine.
FOLDERS_NOT_IN_QUICK = ("vagrant", "witness")

# What differs between kernels: the hooks, Landlock, idmapped mounts and the probes' field offsets.
_DENIES_AND_SOCKETS = (
    "conformance/test_denies.py::test_each_is_refused",
    "conformance/test_denies.py::test_each_denial_names_its_rule",
    "conformance/test_denies.py::test_the_denied_files_are_as_they_were",
    "conformance/test_denies.py::test_the_work_beside_them_goes_on",
    "conformance/test_sockets.py::test_only_allowed_sockets_are_reached",
    "conformance/test_sockets.py::test_abstract_sockets_are_refused_or_a_named_gap",
    "conformance/test_unusual_effects.py::test_each_connect_has_its_outcome",
)
_KERNEL_CORE = (
    *_DENIES_AND_SOCKETS,
    "conformance/test_record.py::test_changes_are_net_changes",
    "conformance/test_sockets.py::test_engines_stay_refused_when_they_make_their_socket_anew",
    "conformance/test_spawns.py::test_a_denied_program_does_not_run",
    "conformance/test_writes.py",
)
_TAMPERING = ("conformance/test_spellings.py", "conformance/test_tampering.py")
# Tests marked `native` that show each feature on bpf-lsm, which not every host can load.
_FEATURES = (
    "conformance/test_record.py::test_what_will_run_later_is_flagged",
    "gateways/test_clients.py::test_the_gateways_serve_no_one_outside_the_session",
    "gateways/test_clients.py::test_a_server_outside_the_session_gets_its_secret_on_loopback",
    "gateways/test_docker_sessions.py::test_an_agent_cannot_restart_the_container_that_hosts_it",
    "lifecycle/test_leftovers.py::test_a_timeout_kills_a_command_that_ignores_it",
    "lifecycle/test_reap.py::test_it_waits_ten_minutes_by_default_and_keeps_the_record",
    "records/test_undo_refs.py::test_objects_that_stay_outside_the_roots_do_not_count",
    "client/test_statuses.py::test_the_commands_own_unless_fail_on_applies",
)
# By guest, back end and user. A guest also runs the tests marked `guest`, and leaves the rest to --long.
IN_GUESTS = {
    ("6.1", "bpf-lsm", "nobody"): _FEATURES,
    ("6.1", "namespace", "root"): _KERNEL_CORE,
    ("6.12-systemd", "bpf-lsm", "root"): _KERNEL_CORE + _TAMPERING,
    ("6.1", "bpf-lsm", "member"): ("service/test_members.py::test_a_whole_session_needs_no_sudo",),
    ("6.12-no-bpf", "namespace", "member"): _DENIES_AND_SOCKETS,
}
# On the host, the rest of tests/conformance goes through the service only with --long.
FOR_A_MEMBER = (
    *_KERNEL_CORE,
    *_TAMPERING,
    "conformance/test_audit.py",
    "conformance/test_max_execs.py",
    "conformance/test_moving_targets.py",
    "conformance/test_network.py",
    "conformance/test_private_tmp.py",
)
# Here every test that is not marked `native` runs too, except the slow ones below.
MAIN_SETUP = ("6.1", "bpf-lsm", "nobody")
SLOW_IN_GUESTS = (
    "approvals/test_channel.py::test_it_takes_only_its_list_of_calls_and_only_from_its_own_session",
    "approvals/test_channel.py::test_it_answers_in_the_version_that_it_is_called_in",
    "approvals/test_command_rules.py",
    "client/test_sudo.py",
    "client/test_terminal.py::test_what_is_kept_outlives_the_terminal_and_cannot_read_it",
    "conformance/test_agreement.py",
    "conformance/test_lab.py",
    "conformance/test_moving_targets.py::test_a_forged_worktree_pointer_opens_nothing",
    "conformance/test_record.py::test_each_exec_is_there_with_its_parent_and_status",
    "conformance/test_spellings.py",
    "conformance/test_working_day.py",
    "lifecycle/test_enforcement_up.py",
    "lifecycle/test_hung_supervisor.py",
    "lifecycle/test_kills.py::test_a_kill_of_the_monitor_at_a_few_points",
    "policy",
    "records/test_formats.py",
    "records/test_random_sequences.py",
    "records/test_snapshots.py",
)


def _names(entries, path):
    """The names listed for this file; "" stands for all of its tests."""
    parts = (entry.partition("::") for entry in entries)
    return {name for place, _, name in parts if path.resolve().is_relative_to(TESTS / place)}


def has_file(entries, path):
    return bool(_names(entries, path))


def has_test(entries, item):
    return not _names(entries, item.path).isdisjoint(("", item.originalname))
