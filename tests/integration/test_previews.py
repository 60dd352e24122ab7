"""Dry runs of what is not in the source (--with), and on what is not the host (--against)."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from beds.agent import (API_VERSION, RUN_SECONDS, Agent, binary, environment, file, machine_config, make_tree,
                        snapshot, write_files, write_manifests)
from beds.images import layer, os_tree, push_image
from beds.kube_host import DRAINING_FILE, HARMLESS_FILE
from beds.plain import RECORDS, UNITS, changes, service, source_of

NOBODY = 65534
IMAGE = f"registry.invalid/os@sha256:{'1' * 64}"


def config(name, *paths, text="", **parts):
    return machine_config(name, files=[file(path, text) for path in paths], **parts)


def test_with_adds_to_the_hosts_own_source_and_replaces_by_name(agent, tree, tmp_path):
    added = write_manifests(tmp_path / "added.yaml", config("30-new", "/etc/new", "/etc/late", text="early"))
    assert len(changes(agent.run("--once", "--json", "--with", added))) == 2

    own = tree / "etc/mcagent/manifests.d"
    write_manifests(own / "own.yaml", config("10-edited", "/etc/dropped"), config("90-late", "/etc/late"))
    agent.run("--once", "--apply")
    edited = write_manifests(tmp_path / "edited/a.yaml", config("10-edited", "/etc/other"))
    before = snapshot(tree)
    words = "--once", "--with", added, "--with", edited.parent

    preview = agent.run(*words, "--json", "--exit-code", expect=3)
    assert changes(preview) == [("remove", "file", "/etc/dropped"), ("add", "file", "/etc/new"),
                                ("add", "file", "/etc/other")]
    assert "--apply" not in agent.run(*words).stdout and snapshot(tree) == before
    assert "added.yaml" in agent.run("render", "--explain", "--with", added).stdout

    write_manifests(own / "own.yaml", config("90-late", "/etc/late"))
    write_files(own, {"added.yaml": added.read_text(), "edited.yaml": edited.read_text()})
    assert agent.run("--once", "--json").json == preview.json


@pytest.mark.parametrize("option", ["--with", "--against"])
def test_a_missing_empty_or_faulty_file_is_named(agent, manifests, tmp_path, option):
    source = source_of(agent, config("a", "/etc/a"))
    faulty = write_manifests(tmp_path / "faulty.yaml", config("b", "relative"))
    for path, complaint in ((tmp_path / "missing", f"{option} {tmp_path}/missing: No such file"),
                            (manifests, f"{option} {manifests} has no manifest"), (faulty, f"{faulty}:")):
        assert complaint in agent.plan(source, option, path, expect=1).json["problems"][0]["message"]


def test_with_is_merged_over_what_a_controller_has_rendered(host, tmp_path):
    host.controller.set_desired(host.create_config("old", osImageURL=IMAGE, kernelArguments=["quiet"]))
    host.once("--apply")
    writes = host.writes()
    added = write_manifests(
        tmp_path / "added.yaml", config("50-new", HARMLESS_FILE, DRAINING_FILE, kernelArguments=["nosmt"]),
        config("50-master", "/etc/not-here", role="master"),
        {"apiVersion": API_VERSION, "kind": "KubeletConfig", "metadata": {"name": "k"}})

    preview = host.once("--with", added, "--pool", "worker")
    assert changes(preview) == [("change", "file", DRAINING_FILE), ("add", "file", HARMLESS_FILE)]
    for text in "KubeletConfig k", "50-master", "merged over":
        assert text in str(preview.json["warnings"])
    merged = host.agent.run("render", "--json", *host.options(), "--with", added, "--pool", "worker").json
    assert (merged["spec"]["osImageURL"], merged["spec"]["kernelArguments"]) == (IMAGE, ["quiet", "nosmt"])

    own = write_manifests(added, config("50-own", "/etc/own", role=host.name))
    assert changes(host.once("--with", own)) == [("add", "file", "/etc/own")]
    assert host.once("--with", write_manifests(added, config("50-bad", "x", role=None)), expect=1).codes == [
        "InvalidConfig"]
    assert (host.writes(), host.read()) == (writes, "old")


@pytest.fixture
def laptop(tmp_path):
    """A machine that has nothing of the host's."""
    (tmp_path / "laptop").mkdir()
    return Agent(tmp_path / "laptop")


OLD = {
    "files": [file("/etc/kept", "a"), file("/etc/edited", "old\n"), file("/etc/gone", ""),
              file("/etc/owned", "", user={"name": "core"}), file(HARMLESS_FILE, "{}", mode=0o600)],
    "directories": [{"path": "/etc/directory", "mode": 0o700}],
    "links": [{"path": "/etc/soft", "target": "kept"},
              {"path": "/etc/hard", "target": "/etc/kept", "hard": True}],
    "units": [{"name": "own.service", "enabled": True, "contents": service()},
              {"name": "shipped.service", "enabled": False}],
    "users": [{"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 AAAA"], "passwordHash": "$6$old"}],
}


@pytest.mark.parametrize("change", [
    {},
    {"files": [file("/etc/kept", "a"), file("/etc/edited", "new\n", mode=0o664), file("/etc/owned", "")]},
    {"files": [*OLD["files"][:-1], file(HARMLESS_FILE, "{ }", mode=0o600)]},
    {"files": [*OLD["files"], file("/etc/containers/policy.json", '{"default": [{"type": "reject"}]}')]},
    {"directories": [], "links": []},
    {"units": []},
    {"units": [{"name": "own.service", "mask": True}, {"name": "shipped.service", "enabled": True},
               {"name": "crio.service", "enabled": True,
                "dropins": [{"name": "a.conf", "contents": "[Unit]\n"}]}]},
    {"users": [{"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 BBBB"], "passwordHash": "$6$old"}]},
    {"users": [{"name": "core", "passwordHash": "$6$new"}]},
], ids=["nothing", "files", "harmless", "reload", "links", "no units", "units", "keys", "password"])
def test_against_gives_the_plan_that_the_host_gives(agent, tree, laptop, change):
    write_files(tree, {f"usr/lib/systemd/system/{name}.service": service() for name in ("shipped", "crio")})
    link = tree / UNITS / "multi-user.target.wants/shipped.service"
    link.parent.mkdir(parents=True)
    link.symlink_to("/usr/lib/systemd/system/shipped.service")
    agent.apply(source_of(agent, machine_config("50-test", **OLD)))
    source = source_of(agent, machine_config("50-test", **OLD | change))

    real = agent.plan(source, "--diff").json
    assert bool(real["changes"]) == bool(change)
    saved = laptop.plan(source, "--diff", "--against", tree / RECORDS / "currentconfig").json
    for key in "state", "current", "desired", "changes", "actions", "warnings":
        assert saved[key] == real[key]
    assert snapshot(laptop.root) == {}


def test_against_shows_the_changes_to_the_os_that_a_sysroot_shows(sysroot, registry, laptop, tmp_path):
    old, new = (write_manifests(tmp_path / version / "os.yaml", config(
        "50-os", f"/opt/{version}", osImageURL=push_image(registry, "os", [layer(os_tree(version))]),
        kernelArguments=[f"level={version}"])).parent for version in "12")
    Agent(sysroot.path).apply(old)

    saved = laptop.plan(new, "--against", old)
    assert changes(saved) == changes(Agent(sysroot.path).plan(new)) and len(changes(saved)) == 4
    assert "looks into no image" in saved.json["warnings"][0]


def test_against_takes_the_configs_that_openshift_renders(laptop, upstream):
    worker, master = (upstream / f"rendered/{pool}.json" for pool in ("worker", "master"))
    words = "--os-backend", "none", "--against", worker
    assert laptop.plan(worker, *words).json["changes"] == []
    assert ("change", "unit", "kubelet.service") in changes(laptop.plan(master, *words))


def test_against_refuses_what_no_such_host_could_take(laptop, tmp_path):
    saved = write_manifests(tmp_path / "saved.yaml", config("a", osImageURL=IMAGE))
    source = source_of(laptop, config("a", "/usr/bin/x", "/usr/local/bin/x", osImageURL=IMAGE, fips=True))
    assert sorted(laptop.plan(source, "--against", saved, expect=1).codes) == [
        "IrreconcilableChange", "PathNotWritable"]


def test_against_takes_standard_input_or_no_config_at_all(laptop):
    source = source_of(laptop, config("a", "/etc/a"))
    rendered = laptop.run("render", "--from", source).stdout
    words = "--once", "--exit-code", "--from", source, "--against"
    assert "nothing to change" in laptop.run(*words, "-", stdin=rendered).stdout
    assert "+ file /etc/a" in laptop.run(*words, "/dev/null", expect=3).stdout


@pytest.mark.parametrize("private", [["mcagent.conf", "mcagent.conf.d/a.conf"], ["."]],
                         ids=["files", "directory"])
def test_settings_that_a_user_cannot_read_only_warn_where_nothing_changes(private):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        agent, program = Agent(make_tree(Path(scratch, "tree"))), shutil.copy(binary(), scratch)
        settings = agent.root / "etc/mcagent"
        write_files(settings, {"mcagent.conf": "reboot=no\n", "mcagent.conf.d/a.conf": "drift=repair\n"})
        for name in private:
            (settings / name).chmod(0o700)
        source = source_of(agent, config("a", "/etc/a"))

        def run(*words):
            return subprocess.run(agent.command(*words), executable=program, user=NOBODY, group=NOBODY,
                                  extra_groups=[], cwd=scratch, env=environment(), capture_output=True,
                                  text=True, timeout=RUN_SECONDS)

        for words in (["--once", "--from", source, "--against", source], ["render", "--from", source],
                      ["status"], ["history"]):
            done = run(*words)
            assert done.returncode == 0 and "error:" not in done.stdout + done.stderr, words
            assert (done.stdout + done.stderr).count("warning: the defaults are used") == 1, words
        done = run("--once", "--apply", "--from", source)
        assert done.returncode == 1 and "mcagent.conf: Permission denied [HostError]" in done.stderr
