"""What is refused: with its place and its cure, and before anything is written."""

import base64
import gzip
import json
import os
import re
import subprocess

import pytest
import yaml

from beds.agent import Result, environment, file, machine_config, snapshot, write_files
from beds.parts import missing, need
from beds.plain import STATE, apply, is_within, plan, source_of

SECRET = "hunter2"
GOOD = file("/etc/good", "would be written\n")
UNRECONCILABLE = {"UnsupportedField", "ReservedPath", "IrreconcilableChange"}


@pytest.fixture(params=["fresh", "managed"])
def host(request, agent, tree):
    write_files(tree, {"srv/t": "a file\n", "etc/conf.d/keep": "mine\n", "etc/motd": "original\n"})
    (tree / "etc/loop").symlink_to("loop")
    os.mkfifo(tree / "etc/fifo")
    if request.param == "managed":
        apply(agent, files=[file("/etc/motd", "managed\n")], users=[{"name": "core", "passwordHash": "$6$a"}])
    return agent


def refusal(agent, source, code):
    """The one message with which applying `source` is refused."""
    before = snapshot(agent.root)
    result = agent.apply(source, expect=1)
    assert snapshot(agent.root) == before
    assert result.codes == [code]
    assert result.json["state"] == ("Unreconcilable" if code in UNRECONCILABLE else "Degraded")
    assert SECRET not in result.output
    return result.json["problems"][0]["message"]


def check(agent, parts, code, marker, *words, version="3.4.0"):
    """The message must have `words` and a cure, and point at the line that holds `marker`."""
    config = machine_config("50-bad", **{**parts, "files": [GOOD, *parts.get("files", [])]})
    config["spec"]["config"]["ignition"]["version"] = version
    source = source_of(agent, machine_config("10-good", files=[GOOD]), config)

    message = refusal(agent, source, code)

    place = re.match(rf"{re.escape(str(source))}:(\d+): MachineConfig 50-bad: .+; \w+ ", message)
    assert place, message
    assert marker in source.read_text().splitlines()[int(place[1]) - 1], message
    assert [word for word in words if word not in message] == [], message


def with_contents(**contents):
    return {"files": [{"path": "/etc/bad", "contents": contents}]}


def gzipped(data):
    return "data:;base64," + base64.b64encode(data).decode()


def test_empty_source_is_refused_and_its_correction_applies(host, tree):
    check(host, with_contents(source=""), "InvalidConfig", "source", "/etc/bad", "contents.source", "data:,")
    apply(host, **with_contents(source="data:,"))
    assert (tree / "etc/bad").read_bytes() == b""
    assert host.status()["state"] == "Done"


def test_append_is_refused_by_name(host):
    entry = {"path": "/etc/bad", "append": [{"source": f"data:,{SECRET}"}], "contents": {"verification": {}}}
    check(host, {"files": [entry]}, "UnsupportedField", "append", "/etc/bad", "append")


@pytest.mark.parametrize("source, offset, character", [
    ("data:,max poll%0A", 9, "' '"),
    (f"data:,[{SECRET}]", 6, "'['"),
    (f"data:,{SECRET}%zz", 13, "'%'"),
    ("data:,caf\xe9", 9, "0xc3"),
    ("data:;base64,aGk%3D", 16, "'%'"),
    ("data:;base64,a-_k", 14, "'-'"),
    ("data:;base64,aGk", 16, "ends"),
    ("data:foo/bar,x", 5, "'f'"),
])
def test_malformed_data_url_is_refused_with_offset_and_character(host, source, offset, character):
    check(host, with_contents(source=source), "InvalidConfig", "source", "/etc/bad", f"offset {offset}",
          character)


@pytest.mark.parametrize("source", [
    pytest.param(f"data:,{SECRET}", id="plain"),
    pytest.param("data:,", id="empty"),
    pytest.param(gzipped(gzip.compress(b"text")[:-4]), id="cut-short"),
    pytest.param(gzipped(gzip.compress(b"text")[:-8] + bytes(8)), id="bad-checksum"),
])
def test_gzip_on_other_data_is_refused(host, source):
    check(host, with_contents(source=source, compression="gzip"), "InvalidConfig", "source",
          "/etc/bad", "gzip")


def test_contents_that_inflate_without_bound_are_refused(agent):
    bomb = gzipped(gzip.compress(bytes(1 << 20)) * 100)
    check(agent, with_contents(source=bomb, compression="gzip"), "InvalidConfig", "source", "MiB")


def test_decimal_mode_that_was_meant_as_octal_gets_a_hint(host):
    check(host, {"files": [file("/etc/bad", "", mode=644)]}, "UnsupportedField", "644",
          "/etc/bad", "644", "01204", "420")


@pytest.mark.parametrize("field", ["user", "group"])
def test_owner_that_the_target_lacks_is_refused(host, field):
    # The machine that runs the test has this account. The tree does not.
    check(host, {"files": [file("/etc/bad", "", **{field: {"name": "daemon"}})]}, "UnknownAccount",
          "/etc/bad", "daemon", f"{field}.name")


def test_path_below_a_file_is_refused(host):
    check(host, {"files": [file("/srv/t/x", "")]}, "PathConflict", "/srv/t/x", "/srv/t ")


def test_path_on_a_read_only_mount_is_refused(host, tree):
    need("unshare")
    if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode != 0:
        missing("mount namespaces are not available")
    source = source_of(host, machine_config("50-bad", files=[GOOD, file("/srv/new/x", "")]))
    before = snapshot(tree)

    script = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    done = subprocess.run(["unshare", "-m", "sh", "-c", script, tree / "srv",
                           *host.command("--once", "--apply", "--json", "--from", source)],
                          capture_output=True, text=True, env=environment())

    result = Result(done.returncode, done.stdout, done.stderr)
    assert (result.returncode, result.codes) == (1, ["PathNotWritable"])
    assert re.search(r"50-bad: file /srv/new/x: .*read-only", result.stdout)
    assert snapshot(tree) == before


@pytest.mark.parametrize("path", [
    "/run/machine-config-daemon-force", "/var/lib/mcagent/state.json", "/var/lib/mcagent",
    "/etc/machine-config-daemon/currentconfig", "/etc/machine-config-daemon/currentimage",
    "/etc/machine-config-daemon/orig/etc/a.mcdorig", "/etc/machine-config-daemon/noorig/etc/a.mcdnoorig",
    "/etc/machine-config-daemon",
])
def test_writing_the_force_file_or_the_agents_state_is_refused(host, path):
    check(host, {"files": [file(path, "")]}, "ReservedPath", path, path)


@pytest.mark.parametrize("link, target, path", [
    ("srv/state", "/var/lib", "/srv/state/mcagent/state.json"),
    ("run", "srv", "/run/machine-config-daemon-force"),
    ("var/lib/mcagent", "../../srv", "/srv/state.json"),
])
def test_reserved_path_is_refused_through_a_symlink_too(agent, tree, link, target, path):
    (tree / "srv").mkdir()
    (tree / link).symlink_to(target)
    assert plan(agent, files=[file(path, "")], expect=1).codes == ["ReservedPath"]


def test_relative_path_is_refused_by_name(host):
    check(host, {"files": [file("home/x", "")]}, "InvalidConfig", "home/x", "home/x", "relative")


def unit(**fields):
    return {"units": [{"name": "bad.service", **fields}]}


BAD_ENTRIES = {
    "dot-dot": ({"files": [file("/etc/../x", "")]}, "InvalidConfig", "/etc/../x", "clean"),
    "final-slash": ({"directories": [{"path": "/etc/x/"}]}, "InvalidConfig", "/etc/x/", "clean"),
    "long-name": ({"files": [file("/etc/" + "x" * 300, "")]}, "InvalidConfig", "xxx", "too long"),
    "no-path": ({"directories": [{"mode": 0o700}]}, "InvalidConfig", "448", "path"),
    "path-twice": ({"links": [{"path": "/etc/good", "target": "x"}]}, "InvalidConfig", "/etc/good", "twice"),
    "setuid": ({"files": [file("/etc/bad", "", mode=0o4755)]}, "UnsupportedField", "2541", "setuid"),
    "negative-mode": ({"files": [file("/etc/bad", "", mode=-1)]}, "InvalidConfig", "-1", "mode"),
    "mode-as-text": ({"files": [file("/etc/bad", "", mode="0644")]}, "InvalidConfig", "0644", "mode"),
    "id-and-name": ({"files": [file("/etc/bad", "", user={"id": 7, "name": "core"})]}, "InvalidConfig",
                    "user", "user"),
    "overwrite-with-nothing": ({"files": [{"path": "/etc/bad", "overwrite": True}]}, "InvalidConfig",
                               "/etc/bad", "overwrite", "data:,"),
    "remote-source": (with_contents(source=f"https://me:{SECRET}@files.invalid/a"), "InvalidConfig", "https",
                      "remote"),
    "text-as-source": (with_contents(source=SECRET), "InvalidConfig", "source", "data:,"),
    "unknown-compression": (with_contents(source="data:,", compression="xz"), "InvalidConfig", "", "xz"),
    "wrong-hash": (with_contents(source=f"data:,{SECRET}", verification={"hash": "sha256-" + "0" * 64}),
                   "InvalidConfig", "", "verification.hash"),
    "malformed-hash": (with_contents(source="data:,", verification={"hash": "md5-00"}), "InvalidConfig", "",
                       "verification.hash"),
    "link-without-target": ({"links": [{"path": "/etc/bad"}]}, "InvalidConfig", "/etc/bad", "target"),
    "hard-link-to-nothing": ({"links": [{"path": "/etc/bad", "target": "/etc/none", "hard": True}]},
                             "PathConflict", "/etc/bad", "/etc/none"),
    "file-on-directory": ({"files": [file("/etc/conf.d", "")]}, "PathConflict", "/etc/conf.d", "directory"),
    "file-on-fifo": ({"files": [file("/etc/fifo", "")]}, "PathConflict", "/etc/fifo"),
    "file-below-own-file": ({"files": [file("/etc/good/x", "")]}, "PathConflict", "/etc/good/x"),
    "symlink-loop": ({"files": [file("/etc/loop/x", "")]}, "PathConflict", "/etc/loop/x"),
    "file-on-unit": ({"files": [file("/etc/systemd/system/bad.service", "")], **unit(contents="[Unit]\n")},
                     "PathConflict", "bad.service", "/etc/systemd/system/bad.service"),
    "unit-without-type": (unit(name="bad"), "InvalidConfig", "name: bad", ".service"),
    "unit-outside": (unit(name="../bad.service"), "InvalidConfig", "../bad.service", "name"),
    "unit-twice": ({"units": [{"name": "bad.service"}, {"name": "bad.service", "mask": True}]},
                   "InvalidConfig", "bad.service", "twice"),
    "unit-open-section": (unit(contents="[Unit\n"), "InvalidConfig", "contents", "bad.service"),
    "unit-stray-line": (unit(contents=f"[Unit]\n{SECRET}\n"), "InvalidConfig", "contents", "line 2"),
    "enabled-as-text": (unit(enabled="true"), "InvalidConfig", "enabled", "enabled"),
    "drop-in-without-conf": (unit(dropins=[{"name": "10-x"}]), "InvalidConfig", "10-x", ".conf"),
    "drop-in-outside": (unit(dropins=[{"name": "../x.conf"}]), "InvalidConfig", "../x.conf", "name"),
    "unknown-user": ({"users": [{"name": "alice", "passwordHash": SECRET}]}, "UnknownAccount", "alice"),
    "colon-in-hash": ({"users": [{"name": "core", "passwordHash": f"{SECRET}:0"}]}, "InvalidConfig",
                      "passwordHash", "passwordHash"),
    "keys-as-text": ({"users": [{"name": "core", "sshAuthorizedKeys": SECRET}]}, "InvalidConfig",
                     "sshAuthorizedKeys", "sshAuthorizedKeys"),
    "kernel-type": ({"kernelType": "rt"}, "InvalidConfig", "kernelType", "realtime"),
    "open-quote": ({"kernelArguments": ['a="b']}, "InvalidConfig", 'a="b', "kernelArguments"),
    "arguments-as-text": ({"kernelArguments": "nosmt"}, "InvalidConfig", "nosmt", "kernelArguments"),
}


@pytest.mark.parametrize("case", BAD_ENTRIES)
def test_bad_entry_is_refused_with_its_place_and_cure(host, case):
    check(host, *BAD_ENTRIES[case])


@pytest.mark.parametrize("version", ["2.3.0", "3.6.0", "3.5.0-experimental", "3.2", 3.2, ""])
def test_unknown_ignition_version_is_refused(host, version):
    check(host, {}, "InvalidConfig", "version", "ignition.version", "3.5.0", version=version)


HEAD = "apiVersion: machineconfiguration.openshift.io/v1\nkind: MachineConfig\nmetadata: {name: a}\n"
LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize("text, line", [
    pytest.param(f"{HEAD}spec:\n\tfips: {SECRET}\n", 5, id="tab"),
    pytest.param(f"{HEAD}spec: {{}}\nspec: {{}}\n", 5, id="key-twice"),
    pytest.param(f"{HEAD}spec: *none\n", 4, id="unknown-alias"),
    pytest.param(f"{HEAD}spec: {'[' * 5000}\n", 4, id="too-deep"),
    pytest.param(LAUGHS, r"\d+", id="alias-bomb"),
    pytest.param(f'{{"kind": "MachineConfig",\n"spec": "{SECRET}', 2, id="json-cut-short"),
    pytest.param(f"{HEAD}# \0\n", 4, id="nul"),
    pytest.param(HEAD.replace("/v1", "/v2"), 1, id="api-version"),
    pytest.param(f"{HEAD}spec: {{}}\n---\n{SECRET}\n", 6, id="lone-text"),
    pytest.param(f"{HEAD}spec: {{}}\n---\n{HEAD}spec: {{fips: true}}\n", 6, id="name-twice"),
    pytest.param("variant: fcos\nversion: 1.5.0\n", 1, id="butane"),
    pytest.param(HEAD.replace("MachineConfig\n", "MachinConfig\n"), 2, id="misspelt-kind"),
    pytest.param("kind: machineconfig\n", 1, id="kind-in-lower-case"),
])
def test_malformed_manifest_is_refused_with_its_line(host, manifests, text, line):
    write_files(manifests, {"bad.yaml": text, "good.json": json.dumps(machine_config("b", files=[GOOD]))})
    assert re.match(rf"{re.escape(str(manifests))}/bad.yaml:{line}: .+; \w+ ",
                    refusal(host, manifests, "InvalidManifest"))


@pytest.mark.parametrize("text, line, cause", [
    pytest.param(f"{HEAD}spec:\n\xa0\xa0fips: false\n", 5, "no-break space", id="indented-with-nbsp"),
    pytest.param(f"{HEAD}spec:\n  kernelType:\xa0default\n  fips: false\n", 5, "no-break space",
                 id="nbsp-after-key"),
    pytest.param(f"```yaml\n{HEAD}```\n", 1, "Markdown", id="code-fence"),
    pytest.param('// note\n{\n"kind": "MachineConfig"}\n', 1, "//", id="comment-in-json"),
])
def test_text_pasted_from_a_page_is_refused_with_its_cause(agent, manifests, text, line, cause):
    write_files(manifests, {"bad.yaml": text})
    assert re.search(rf"bad.yaml:{line}: .*{cause}", refusal(agent, manifests, "InvalidManifest"))


@pytest.mark.parametrize("files", [
    pytest.param(None, id="missing"),
    pytest.param({"notes.txt": "x"}, id="no-manifest"),
    pytest.param({"a.yaml": "# nothing\n"}, id="empty-file"),
    pytest.param({"a.yaml": yaml.safe_dump(machine_config("a", role="master"))}, id="other-role"),
])
def test_empty_source_never_means_remove_everything(host, manifests, files):
    write_files(manifests / "source", files or {})
    assert "; " in refusal(host, manifests / "source", "SourceUnavailable")


@pytest.mark.parametrize("spec", [{"osImageURL": "registry.invalid/os:1"}, {"kernelArguments": ["nosmt"]},
                                  {"extensions": ["sysstat"]}, {"kernelType": "realtime"}], ids=str)
def test_os_change_without_ostree_is_refused_and_names_the_way_out(host, spec):
    source = source_of(host, machine_config("a", files=[GOOD], **spec))
    assert "none" in refusal(host, source, "OsBackendUnavailable")


@pytest.mark.parametrize("word, spec", [
    ("fips", {"fips": True}),
    ("disks", {"config": {"ignition": {"version": "3.4.0"}, "storage": {"disks": [{"device": "/dev/vdb"}]}}}),
])
def test_change_of_what_is_fixed_at_install_is_unreconcilable(agent, word, spec):
    apply(agent)
    assert word in refusal(agent, source_of(agent, {**machine_config("a"), "spec": spec}),
                           "IrreconcilableChange")


def test_every_fault_of_the_manifests_is_listed_at_once(host, manifests):
    write_files(manifests, {
        "a.yaml": yaml.safe_dump(machine_config("a", files=[file("x", "", mode=644)], kernelType="rt")),
        "b.yaml": yaml.safe_dump(machine_config("b", **unit(name="b"), **with_contents(source=""))),
        "c.yaml": "{"})
    assert sorted(host.apply(manifests, expect=1).codes) == [
        *["InvalidConfig"] * 4, "InvalidManifest", "UnsupportedField"]


def test_every_conflict_with_the_host_is_listed_at_once(host):
    result = plan(host, "--apply", expect=1, kernelArguments=["nosmt"], files=[
        file("/srv/t/x", ""), file("/etc/a", "", user={"name": "alice"}), file(f"/{STATE}/x", "")])
    assert sorted(result.codes) == ["OsBackendUnavailable", "PathConflict", "ReservedPath", "UnknownAccount"]


def test_a_fault_of_a_manifest_hides_no_conflict_with_the_host(host):
    files = [file("/etc/bad", "", mode=644), file("/srv/t/x", ""), file("/etc/a", "", user={"name": "alice"})]
    for options in [], ["--apply"]:
        result = plan(host, *options, expect=1, files=files)
        assert sorted(result.codes) == ["PathConflict", "UnknownAccount", "UnsupportedField"]
        assert result.json["changes"] == []


def test_refusal_is_told_on_standard_error_without_json(agent, tree):
    source = source_of(agent, machine_config("50-bad", files=[file("/etc/bad", "", mode=644)]))
    result = agent.run("--once", "--apply", "--from", source, expect=1)
    assert re.search(r"50-test.yaml:\d+: MachineConfig 50-bad: file /etc/bad: .*420", result.stderr)
    assert not any(is_within(name, STATE) for name in snapshot(tree))
