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
    "api/test_sessions.py::test_run_gives_the_output_and_the_receipt_and_a_denial_is_data",
    "ci/test_jobs.py::test_the_summary_is_added_and_leads_with_the_verdict",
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
    "containers/test_attach.py::test_it_records_the_cgroup_and_its_children_and_refuses_nothing",
    "docs",
    "fleet/test_events.py::test_a_live_denial_arrives_and_a_kill_or_a_pruning_hides_nothing",
    "fleet/test_questions.py::test_a_worked_question",
    "gateways/test_docker_sessions.py::test_an_agent_cannot_restart_the_container_that_hosts_it",
    "gateways/test_keys.py::test_the_upstream_gets_the_key_and_cannot_hand_it_back",
    "gateways/test_names.py::test_a_listed_name_is_reached_and_no_other_is_looked_up",
    "gateways/test_private_net.py::test_publish_fixes_the_port_and_a_taken_one_stops_the_start",
    "gateways/test_proxy.py::test_a_host_is_reached_only_when_it_is_listed",
    "guards/test_mutants.py",
    "host/test_choice.py::test_doctor_and_auto_agree",
    "install/test_demo.py::test_it_ends_on_a_receipt_and_leaves_nothing",
    "lifecycle/test_inspect.py::test_the_owner_sees_the_tree_its_figures_and_who_holds_the_port",
    "lifecycle/test_keep.py::test_the_owner_joins_and_stops_a_kept_session_without_root",
    "lifecycle/test_metrics.py::test_the_sums_equal_the_receipts_and_anyone_may_read_them",
    "lifecycle/test_several.py::test_a_file_that_both_change_is_on_both_receipts_and_undo_warns",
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
    "shell/test_offers.py",
    "upgrades/test_frozen_records.py::test_the_json_has_the_same_values",
    "upgrades/test_late_imports.py::test_a_session_needs_no_installation_once_it_has_started",
    "upgrades/test_release_sessions.py::test_its_sessions_stay_confined_and_recorded",
    "watch/test_view.py::test_one_key_decides_the_ask_that_is_shown",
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
_SPELLINGS = (
    "conformance/test_reads.py::test_each_secret_that_was_opened_is_on_the_receipt_and_no_other_file",
    "conformance/test_spellings.py::test_every_spelling_gets_the_same_answer",
)
# Tests marked `native` that show each feature on bpf-lsm, which not every host can load.
_FEATURES = (
    "api/test_sessions.py::test_each_of_many_threads_gets_its_own_effects_and_the_caller_is_left_alone",
    "conformance/test_many_denies.py::test_each_of_200_globs_holds_and_is_named",
    "approvals/test_shared_programs.py::test_a_grant_adds_one_name",
    "policy/test_saved_guard.py::test_a_folder_that_is_not_there_yet_cannot_be_made",
    "gateways/test_clients.py::test_the_gateways_serve_no_one_outside_the_session",
    "gateways/test_names.py::test_a_listed_name_is_reached_and_no_other_is_looked_up",
    "gateways/test_private_net.py::test_the_way_out_has_both_families_and_neither_end_has_privilege",
)
_OTHER_KERNELS = (
    *_KERNEL_CORE,
    "conformance/test_ioctls.py",
    "conformance/test_preemption.py",
    "conformance/test_sockets.py::test_a_socket_that_is_bound_later_is_refused_too",
    "conformance/test_sockets.py::test_one_abstract_socket_can_be_allowed",
    "conformance/test_tampering.py",
)
_ATTACHED = "containers/test_attach.py::test_rules_hold_after_a_canary_and_until_it_is_stopped"
_BOTH = ("bpf-lsm", "namespace")
# By guest, back end and user. A guest also runs the tests marked `guest`, and leaves the rest to --long.
IN_GUESTS = {
    ("6.1", "bpf-lsm", "nobody"): _FEATURES,
    ("6.1", "namespace", "root"): _DENIES_AND_SOCKETS,
    ("6.12-systemd", "bpf-lsm", "root"): (
        *_KERNEL_CORE,
        "conformance/test_tampering.py",
        *_SPELLINGS,
        _ATTACHED,
    ),
    ("6.1", "bpf-lsm", "member"): (
        "service/test_members.py::test_a_whole_session_needs_no_sudo",
        "service/test_planner.py::test_the_rules_of_its_plan_hold",
    ),
    ("6.12-no-bpf", "namespace", "member"): _DENIES_AND_SOCKETS,
    # Not in `make test`: docs/start/hosts.md has the commands.
    **{(guest, backend, "nobody"): _OTHER_KERNELS for guest in ("6.18", "7.x") for backend in _BOTH},
    **{("6.12-arm64", backend, "nobody"): ("conformance",) for backend in _BOTH},
    ("6.1-arm64", "namespace", "root"): _KERNEL_CORE,
    ("ubuntu-like", "namespace", "nobody"): (
        *_OTHER_KERNELS,
        "client/test_sudo.py",
        "client/test_terminal.py",
    ),
    ("ubuntu-like", "namespace", "root"): ("client/test_terminal.py",),
}
# On the host, the rest of tests/conformance goes through the service only with --long.
FOR_A_MEMBER = (
    *_KERNEL_CORE,
    "conformance/test_audit.py",
    "conformance/test_max_execs.py",
    "conformance/test_moving_targets.py",
    "conformance/test_network.py",
    "conformance/test_private_tmp.py",
    "conformance/test_spellings.py",
    "conformance/test_tampering.py",
)
# Here every test that is not marked `native` runs too, except the slow ones below.
MAIN_SETUP = ("6.1", "bpf-lsm", "nobody")
SLOW_IN_GUESTS = (
    "approvals/test_channel.py",
    "approvals/test_command_rules.py",
    "approvals/test_grants.py::test_no_grant_opens_a_denied_path_that_is_absent",
    "client/test_signals.py",
    "client/test_sudo.py",
    "client/test_terminal.py",
    "conformance/test_agreement.py",
    "conformance/test_audit.py::test_it_foretells_the_denials_of_a_real_run",
    "conformance/test_denies.py::test_a_deny_covers_what_its_symlinks_lead_to",
    "conformance/test_denies.py::test_a_file_that_is_replaced_from_outside_stays_hidden",
    "conformance/test_denies.py::test_a_hidden_file_cannot_be_carried_too_deep_to_name",
    "conformance/test_denies.py::test_a_mount_namespace_of_the_agents_own",
    "conformance/test_denies.py::test_the_policy_in_force_cannot_be_changed",
    "conformance/test_execs.py::test_a_program_cannot_rewrite_its_recorded_arguments",
    "conformance/test_isolation.py",
    "conformance/test_lab.py",
    "conformance/test_max_execs.py::test_racing_execs_get_just_the_limit",
    "conformance/test_moving_targets.py",
    "conformance/test_network.py::test_a_listener_of_its_own_is_no_way_to_a_strangers",
    "conformance/test_network.py::test_no_answer_leaves_for_a_host_that_calls_in",
    "conformance/test_private_tmp.py",
    "conformance/test_record.py::test_random_operations_match_a_walk_of_the_disk",
    "conformance/test_record.py::test_a_file_changes_under_each_name_that_it_had",
    "conformance/test_record.py::test_a_rename_that_changes_the_meaning_of_its_own_paths",
    "conformance/test_record.py::test_each_exec_is_there_with_its_parent_and_status",
    "conformance/test_record.py::test_losses_are_counted",
    "conformance/test_record.py::test_no_session_reads_the_records_in_another_state_folder",
    "conformance/test_record.py::test_repeats_fold_into_a_count",
    "conformance/test_sockets.py::test_a_socket_that_is_bound_later_is_refused_too",
    "conformance/test_sockets.py::test_one_abstract_socket_can_be_allowed",
    "conformance/test_sockets.py::test_a_terminal_multiplexer_runs_nothing_for_the_session",
    "conformance/test_sockets.py::test_guarding_a_socket_leaves_the_files_around_it_usable",
    "conformance/test_sockets.py::test_ip_is_recorded",
    "conformance/test_sockets.py::test_own_sockets_work_and_denials_say_how_to_allow",
    "conformance/test_sockets.py::test_sockets_in_open_folders_hold_or_the_receipt_says_so",
    "conformance/test_spawns.py::test_a_copy_of_a_denied_program_runs_as_the_docs_admit",
    "conformance/test_spawns.py::test_a_denied_command_exits_126",
    "conformance/test_spawns.py::test_a_deny_is_not_shed_by_moving_or_replacing_the_program",
    "conformance/test_spellings.py",
    "conformance/test_tampering.py",
    "conformance/test_unusual_effects.py::test_files_that_change_without_a_name_or_a_time",
    "conformance/test_working_day.py",
    "lifecycle/test_enforcement_up.py",
    "lifecycle/test_hung_supervisor.py",
    "lifecycle/test_keep.py",
    "lifecycle/test_kills.py",
    "lifecycle/test_leftovers.py::test_daemons_get_sigterm_then_die_and_are_listed_with_their_ports",
    "lifecycle/test_other_users.py",
    "policy",
    "records/test_formats.py",
    "records/test_random_sequences.py",
    "records/test_snapshots.py",
    "upgrades/test_release_sessions.py",
)


def _names(entries, path):
    """The names listed for this file; "" stands for all of its tests."""
    parts = (entry.partition("::") for entry in entries)
    return {name for place, _, name in parts if path.resolve().is_relative_to(TESTS / place)}


def has_file(entries, path):
    return bool(_names(entries, path))


def has_test(entries, item):
    return not _names(entries, item.path).isdisjoint(("", item.originalname))
