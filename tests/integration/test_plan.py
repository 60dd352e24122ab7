"""The dry run, the cost of a change, and the command line and settings around them."""

import json
import os
import pty
import subprocess
import textwrap

import pytest

from beds.agent import RUN_SECONDS, environment, file, machine_config, snapshot, write_files, write_manifests
from beds.plain import UNITS, apply, changes, inodes, plan, service, source_of

REPORT_KEYS = {"state", "current", "desired", "changes", "disruption", "problems", "warnings"}
SETTINGS = "etc/mcagent/mcagent.conf"
OWN_SOURCE = "etc/mcagent/manifests.d"
ANCHORS = "/etc/pki/ca-trust/source/anchors"
REBOOT = ["Drain", "Reboot"]


@pytest.fixture
def source(agent):
    return source_of(agent, machine_config("50-test", files=[file("/etc/motd", "hello\n")]))


@pytest.mark.parametrize("option", ["--once", "--dry-run"])
@pytest.mark.parametrize("managed", [False, True])
def test_dry_run_prints_the_plan_and_writes_nothing(agent, tree, manifests, option, managed):
    if managed:
        apply(agent, files=[file("/etc/old", "")])
    write_manifests(manifests / "a.yaml", machine_config("a", files=[file("/etc/motd", "hello\n")]))
    before = snapshot(tree), inodes(tree)

    text = agent.run(option, "--diff", "--from", manifests).stdout

    assert "+ file /etc/motd" in text and "Reboot, because of file /etc/motd" in text and "Pending" in text
    assert (snapshot(tree), inodes(tree)) == before


def test_plan_lists_what_the_apply_then_does(agent):
    apply(agent, files=[file("/etc/gone", ""), file("/etc/kept", ""), file("/etc/mode", "")])
    parts = {"files": [file("/etc/kept", ""), file("/etc/mode", "", mode=0o600)],
             "directories": [{"path": "/srv/d"}], "links": [{"path": "/etc/l", "target": "kept"}],
             "units": [{"name": "a.service", "mask": True}],
             "users": [{"name": "core", "passwordHash": "$6$a"}]}
    planned = changes(plan(agent, **parts))
    assert sorted(planned) == [("add", "directory", "/srv/d"), ("add", "link", "/etc/l"),
                               ("add", "unit", "a.service"), ("add", "user", "core"),
                               ("change", "file", "/etc/mode"), ("remove", "file", "/etc/gone")]
    assert changes(apply(agent, **parts)) == planned


def actions(result):
    return [" ".join(filter(None, (action["type"], action["service"]))) for action in result.json["actions"]]


@pytest.mark.parametrize("path, expected", [
    ("/etc/motd", REBOOT),
    ("/var/lib/kubelet/config.json", []),
    ("/var/lib/kubelet/config.json.bak", REBOOT),
    ("/etc/nmstate/openshift/deep/a.yml", []),
    ("/etc/nmstate/openshift-other/a.yml", REBOOT),
    ("/etc/machine-config-daemon/no-reboot/containers-gpg.pub", ["Reload crio.service"]),
    ("/etc/containers/policy.json", ["Reload crio.service"]),
    ("/etc/containers/registries.d/a.yaml", ["Reload crio.service"]),
    ("/etc/crio/policies/a.json", ["Reload crio.service"]),
    (f"{ANCHORS}/openshift-config-user-ca-bundle.crt",
     ["Restart coreos-update-ca-trust.service", "Restart crio.service"]),
    (f"{ANCHORS}/iri-root-ca.crt", ["Restart coreos-update-ca-trust.service"]),
    ("/etc/kubernetes/credential-providers/a.yaml", ["Restart kubelet.service"]),
    (f"/{UNITS}/kubelet.service.d/40-kubelet-crio-image-credential-provider.conf",
     ["DaemonReload", "Restart kubelet.service"]),
    ("/etc/iri-registry/a", ["Restart iri-registry.service"]),
    ("/usr/local/bin/load-registry-image.sh", ["Restart iri-registry.service"]),
])
def test_default_policy_prices_adding_and_removing_a_file(agent, path, expected):
    for result in apply(agent, files=[file(path, "x")]), plan(agent):
        assert actions(result) == expected
        assert all(path in action["cause"] for action in result.json["actions"])


@pytest.mark.parametrize("unit, expected", [
    ({"name": "a.service", "contents": service()}, REBOOT),
    ({"name": "iri-registry.service", "contents": service()},
     ["DaemonReload", "Restart iri-registry.service"]),
    ({"name": "kubelet.service",
      "dropins": [{"name": "40-kubelet-crio-image-credential-provider.conf", "contents": "[Unit]\n"}]},
     REBOOT),
], ids=["any", "listed", "drop-in-counts-as-its-unit"])
def test_default_policy_prices_a_unit_by_its_name(agent, unit, expected):
    assert actions(plan(agent, units=[unit])) == expected


def test_actions_are_not_repeated_and_a_reboot_replaces_them(agent):
    files = [file(f"/etc/crio/policies/{name}.json", "") for name in "abc"]
    assert actions(plan(agent, files=files)) == ["Reload crio.service"]
    result = plan(agent, files=[*files, file("/etc/motd", "")])
    assert result.json["disruption"] == REBOOT
    assert {action["cause"] for action in result.json["actions"]} == {"file /etc/motd"}


@pytest.mark.parametrize("installed", [True, False])
def test_action_on_a_service_that_the_host_lacks_warns(agent, tree, installed):
    write_files(tree, {"usr/lib/systemd/system/crio.service": service()} if installed else {})
    warnings = plan(agent, files=[file("/etc/containers/policy.json", "{}")]).json["warnings"]
    assert ["crio.service" in warning for warning in warnings] == ([] if installed else [True])


SEARCH = 'unqualified-search-registries = ["a.invalid"]\n'
REGISTRY = '[[registry]]\nlocation = "r.invalid"\n'
MIRROR = '[[registry.mirror]]\nlocation = "m.invalid"\n'
BY_DIGEST = 'pull-from-mirror = "digest-only"\n'


@pytest.mark.parametrize("old, new, drains", [
    pytest.param(SEARCH, SEARCH.replace('"]', '", "b.invalid"]'), False, id="search-appended"),
    pytest.param(SEARCH, SEARCH.replace('["', '["b.invalid", "'), True, id="search-prepended"),
    pytest.param(REGISTRY, REGISTRY + MIRROR + BY_DIGEST, False, id="mirror-by-digest-added"),
    pytest.param(REGISTRY, REGISTRY + MIRROR, True, id="mirror-by-tag-added"),
    pytest.param(REGISTRY + MIRROR, REGISTRY, True, id="mirror-removed"),
    pytest.param(REGISTRY, REGISTRY + "blocked = true\n", True, id="blocked"),
    pytest.param(SEARCH + REGISTRY, SEARCH, True, id="registry-removed"),
    pytest.param(SEARCH, SEARCH + REGISTRY + MIRROR + BY_DIGEST, False, id="registry-added"),
    pytest.param(SEARCH, "[not toml", True, id="unreadable"),
])
def test_registries_conf_drains_unless_the_change_is_safe(agent, old, new, drains):
    apply(agent, files=[file("/etc/containers/registries.conf", old)])
    result = plan(agent, files=[file("/etc/containers/registries.conf", new)])
    assert actions(result) == ["Drain"] * drains + ["Reload crio.service"]


def test_backend_none_skips_os_changes_with_a_warning(agent):
    result = plan(agent, "--os-backend", "none", "--apply", osImageURL="not a reference",
                  kernelArguments=["a"])
    assert (result.json["state"], changes(result)) == ("Done", [])
    assert "none" in result.json["warnings"][0]


def test_diff_is_unified_in_text_and_in_json(agent, tree):
    write_files(tree, {"etc/a": "".join(f"{number}\n" for number in range(1, 13))})
    parts = {"files": [file("/etc/a", "one\n" + "".join(f"{number}\n" for number in range(2, 12)) + "12")]}
    diff = ("--- /etc/a\n+++ /etc/a\n@@ -1,4 +1,4 @@\n-1\n+one\n 2\n 3\n 4\n"
            "@@ -9,4 +9,4 @@\n 9\n 10\n 11\n-12\n+12\n\\ No newline at end of file\n")
    assert plan(agent, "--diff", **parts).json["changes"][0]["diff"] == diff
    source = source_of(agent, machine_config("a", **parts))
    assert textwrap.indent(diff, " " * 6) in agent.run("--once", "--diff", "--from", source).stdout
    assert "+one" not in plan(agent, **parts).output


@pytest.mark.parametrize("parts", [
    pytest.param({"files": [file("/etc/a", "hunter2", mode=0o600)]}, id="private-mode"),
    pytest.param({"files": [file("/etc/private", "public now")]}, id="private-before"),
    pytest.param({"files": [file("/root/a", "hunter2")]}, id="private-directory"),
    pytest.param({"files": [file("/srv/d/a", "hunter2")], "directories": [{"path": "/srv/d", "mode": 0o750}]},
                 id="private-directory-of-the-config"),
    pytest.param({"files": [file("/var/lib/kubelet/config.json", "hunter2")]}, id="pull-secret"),
    pytest.param({"files": [file("/etc/a", "-----BEGIN PRIVATE KEY-----\nhunter2\n")]}, id="key"),
    pytest.param({"files": [file("/etc/a", "\x1b[2Jhunter2")]}, id="control-characters"),
    pytest.param({"users": [{"name": "core", "passwordHash": "hunter2"}]}, id="password"),
])
def test_diff_shows_no_secret(agent, tree, parts):
    write_files(tree, {"etc/private": "hunter2"})
    (tree / "etc/private").chmod(0o600)
    (tree / "root").chmod(0o700)
    for args, config in ([], parts), (["--apply"], parts), ([], {}):
        result = plan(agent, "--diff", *args, **config)
        assert result.json["changes"] and "hunter2" not in result.output


@pytest.mark.parametrize("files, args, state", [
    ({}, ["--once"], "Degraded"),
    ({}, ["--once", "--apply"], "Degraded"),
    ({f"{OWN_SOURCE}/a.yaml": "{"}, ["--once"], "Degraded"),
    ({SETTINGS: "drift=maybe\n"}, ["--once"], "Degraded"),
    ({"var/lib/mcagent/state.json": "{"}, ["status"], "Degraded"),
    ({f"{OWN_SOURCE}/a.json": json.dumps(machine_config("a", files=[file("/a", "", mode=644)]))}, ["--once"],
     "Unreconcilable"),
], ids=["no-source", "no-source-apply", "bad-manifest", "bad-settings", "bad-state", "unsupported"])
def test_json_report_is_whole_on_failure_too(agent, tree, files, args, state):
    write_files(tree, files)
    report = agent.run(*args, "--json", expect=1).json
    assert REPORT_KEYS <= set(report) and report["state"] == state
    for side in "current", "desired":
        assert [report[side][key] for key in ("config", "image", "stream")] == [None] * 3
    assert {"code", "message"} <= set(report["problems"][0])


def test_exit_code_tells_changes_from_none_and_from_refusal(agent, tree, source):
    assert agent.plan(source, "--exit-code", expect=3).json["state"] == "Pending"
    agent.apply(source)
    assert agent.plan(source, "--exit-code", expect=0).json["state"] == "Done"
    (tree / "etc/motd").chmod(0o600)
    assert changes(agent.plan(source, "--exit-code", expect=3)) == [("change", "file", "/etc/motd")]
    assert plan(agent, "--exit-code", files=[file("x", "")], expect=1).json["state"] == "Degraded"


def test_status_names_the_applied_config_and_writes_nothing(agent, tree, source):
    before = snapshot(tree)
    assert REPORT_KEYS <= set(agent.status()) and agent.status()["current"]["config"] is None
    assert snapshot(tree) == before

    name = agent.run("render", "--json", "--from", source).json["metadata"]["name"]
    agent.apply(source)
    status = agent.status()
    assert (status["state"], status["current"]["config"], status["desired"]["config"]) == ("Done", name, name)
    assert name in agent.run("status").stdout


@pytest.mark.parametrize("line", [
    "--frobnicate", "frobnicate", "status render", "--once status", "--apply", "--dry-run --apply", "--diff",
    "--once --apply --exit-code", "--once --os-backend zypper", "--once --pool=", "--once --rollout never",
    "--once --from a --kubeconfig b", "--json", "--from -",
])
def test_usage_error_exits_with_2(agent, tree, line):
    before = snapshot(tree)
    result = agent.run(*line.split(), expect=2)
    assert result.stdout == "" and "--help" in result.stderr
    assert snapshot(tree) == before


def test_another_source_than_the_hosts_own_needs_force(agent, tree, source):
    write_manifests(tree / OWN_SOURCE / "a.yaml", machine_config("a", files=[file("/etc/own", "")]))
    agent.run("--once", "--apply")
    assert agent.apply(tree / OWN_SOURCE).json["state"] == "Done"
    assert agent.plan(source).json["state"] == "Pending"

    before = snapshot(tree)
    refused = agent.apply(source, expect=1)
    assert refused.codes == ["SourceConflict"] and "--force" in refused.stdout
    assert snapshot(tree) == before

    agent.apply(source, "--force")
    assert (tree / "etc/motd").exists() and not (tree / "etc/own").exists()


@pytest.mark.parametrize("files, args, pool", [
    pytest.param({}, [], "worker", id="default"),
    pytest.param({SETTINGS: "[mcagent]\n# pool=no\n pool = one \n"}, [], "one", id="main-file"),
    pytest.param({SETTINGS: "\ufeff[mcagent]\r\npool=one\r\n"}, [], "one", id="from-windows"),
    pytest.param({SETTINGS: "pool=one", f"{SETTINGS}.d/20.conf": "pool=three",
                  f"{SETTINGS}.d/10.conf": "pool=two", f"{SETTINGS}.d/30.conf.bak": "pool=no"},
                 [], "three", id="last-drop-in"),
    pytest.param({SETTINGS: "pool=one"}, ["--pool", "two"], "two", id="option"),
])
def test_later_settings_win(agent, tree, source, files, args, pool):
    write_files(tree, files)
    assert agent.plan(source, *args).json["desired"]["config"].startswith(f"rendered-{pool}-")


def test_sources_in_the_settings_are_inside_the_root(agent, tree):
    write_files(tree, {SETTINGS: "[mcagent]\nfrom=/srv/a;/srv/b.yaml\n"})
    for name, path in ("a", "srv/a/a.yaml"), ("b", "srv/b.yaml"):
        write_manifests(tree / path, machine_config(name, files=[file(f"/etc/{name}", "")]))
    assert changes(agent.run("--once", "--json")) == [("add", "file", "/etc/a"), ("add", "file", "/etc/b")]


@pytest.mark.parametrize("line", ["drift=maybe", "from=relative", "quiet-period-ms=1s", "pool=", "just words",
                                  "[other]", "pool=edge.", "pool=-edge", "pool=edge#ours"])
def test_bad_setting_is_refused_with_its_line(agent, tree, source, line):
    write_files(tree, {SETTINGS: f"[mcagent]\n{line}\n"})
    result = agent.apply(source, expect=1)
    assert result.codes == ["InvalidSettings"] and f"/{SETTINGS}:2: " in result.stdout
    assert not (tree / "etc/motd").exists()


def test_unknown_setting_only_warns(agent, tree, source):
    write_files(tree, {SETTINGS: "[mcagent]\npol=edge\n"})
    assert f"/{SETTINGS}:2: unknown setting pol" in agent.plan(source).output


def on_terminal(command, typed):
    """The exit status, and all that the terminal showed."""
    ours, theirs = pty.openpty()
    with open(ours, "r+b", buffering=0) as terminal:
        terminal.write(typed)
        with open(theirs, "r+b", buffering=0) as device:
            status = subprocess.run(command, stdin=device, stdout=device, stderr=device, env=environment(),
                                    timeout=RUN_SECONDS).returncode
            device.write(b"\0")
            shown = b""
            while not shown.endswith(b"\0"):
                shown += os.read(ours, 4096)
    return status, shown.decode()


@pytest.mark.parametrize("typed, applied", [(b"y\n", True), (b"Yes\n", True), (b"n\n", False), (b"\n", False),
                                            (b"\x04", False)])
def test_terminal_is_shown_the_plan_and_asked(agent, tree, source, typed, applied):
    status, shown = on_terminal(agent.command("--once", "--apply", "--from", source), typed)
    assert shown.index("/etc/motd") < shown.index("[y/N]")
    assert (status, (tree / "etc/motd").exists()) == (0 if applied else 1, applied)


def test_yes_skips_the_question(agent, tree, source):
    status, shown = on_terminal(agent.command("--once", "--apply", "--yes", "--from", source), b"n\n")
    assert status == 0 and "[y/N]" not in shown and (tree / "etc/motd").exists()
