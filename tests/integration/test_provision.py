"""mcagent render --format ignition, judged by the real Ignition and then by the agent."""

import hashlib
import json
import stat

import pytest

from beds.agent import file, machine_config, write_files
from beds.cluster_configs import kubelet_config
from beds.ignition import RESULT, apply_presets, provision, validate
from beds.images import layer, os_tree, push_image
from beds.os_host import OsHost, version_of
from beds.plain import KEYS, RECORDS, UNITS, changes, decode, service, source_of, visible

SHA256 = "sha256-" + hashlib.sha256(b"x").hexdigest()
CURRENT = f"/{RECORDS}/currentconfig"


def render(agent, source, *args, expect=0):
    return agent.run("render", "--format", "ignition", "--from", source, *args, expect=expect)


def with_ignition(agent, **sections):
    manifest = machine_config("50-test")
    config = manifest["spec"]["config"]
    config["ignition"] = {"version": "3.5.0", **sections.pop("ignition", {})}
    config.update(sections)
    return source_of(agent, manifest)


def test_after_ignition_the_agent_has_nothing_to_write_and_can_take_it_all_back(agent, tree):
    vendor = "usr/lib/systemd/system"
    write_files(tree, {"etc/motd": "the OS's", "etc/stubborn": "the OS's", "etc/kept": "stays",
                       "etc/alias": "", "etc/full/other": "stays",
                       "usr/lib/systemd/system-preset/99-off.preset": "disable *\n",
                       **{f"{vendor}/{n}.service": service() for n in ("on", "off", "hidden", "shown")}})
    (tree / "etc/kept").chmod(0o640)
    (tree / UNITS / "multi-user.target.wants").mkdir(parents=True)
    (tree / UNITS / "multi-user.target.wants/off.service").symlink_to(f"/{vendor}/off.service")
    (tree / UNITS / "shown.service").symlink_to("/dev/null")
    source = source_of(
        agent,
        machine_config(
            "40-storage",
            files=[{"path": "/etc/motd", "contents": {"source": "data:,hello"}},
                   file("/etc/stubborn", "ours", overwrite=False),
                   {"path": "/etc/kept"}, {"path": "/etc/empty"},
                   file("/var/lib/deep/down/secret", b"\0\xff", mode=0o600, user={"name": "core"})],
            directories=[{"path": "/etc/full", "mode": 0o750, "overwrite": True},
                         {"path": "/var/lib/ours", "group": {"id": 1000}}],
            links=[{"path": "/etc/alias", "target": "motd"},
                   {"path": "/etc/twin", "target": "motd", "hard": True}]),
        machine_config(
            "50-system",
            units=[{"name": "own.service", "enabled": True, "contents": service("Alias=nick.service"),
                    "dropins": [{"name": "a.conf", "contents": "[Unit]\n"},
                                {"name": "b.conf", "contents": ""}]},
                   {"name": "on.service", "enabled": True}, {"name": "off.service", "enabled": False},
                   {"name": "hidden.service", "mask": True}, {"name": "shown.service", "mask": False}],
            users=[{"name": "core", "passwordHash": "$6$salt$hash", "sshAuthorizedKeys": ["one", "two\n"]}]))

    result = render(agent, source)
    assert result.stderr == "" and result.json["ignition"]["version"] == "3.0.0"
    assert validate(result.stdout)[0]
    provision(tree, result.stdout)
    apply_presets(tree)
    assert (tree / RESULT).exists()
    assert [(tree / "etc" / name).read_text() for name in ("twin", "stubborn", "kept", "full/other")] == [
        "hello", "ours", "stays", "stays"]

    report = agent.plan(source, "--exit-code").json
    assert (report["state"], report["changes"], report["warnings"]) == ("Done", [], [])
    assert report["current"]["config"] == report["desired"]["config"]
    before = visible(tree)
    agent.apply(source)
    assert visible(tree) == before
    assert {path.stem for path in (tree / RECORDS).rglob("*.mcdorig")} == {"kept", "empty"}

    agent.apply(source_of(agent, machine_config("50-nothing")))
    for name in "var/lib/deep/down/secret", f"{UNITS}/own.service", f"home/core/{KEYS}":
        assert not (tree / name).exists()
    assert "$6$salt$hash" not in (tree / "etc/shadow").read_text()


def test_install_and_agent_agree_on_a_kubelet_path_that_the_config_sets(agent, tree):
    setting = file("/etc/mcagent/mcagent.conf.d/10.conf", "kubelet-config=/var/lib/kubelet/config.yaml\n")
    source = source_of(agent, machine_config("50-test", files=[setting]), kubelet_config({"maxPods": 7}))
    provision(tree, render(agent, source).stdout)

    report = agent.plan(source).json
    assert (report["state"], report["changes"]) == ("Done", [])
    assert report["current"]["config"] == report["desired"]["config"]
    assert (tree / "var/lib/kubelet/config.yaml").exists() and not (tree / "etc/kubernetes").exists()


def test_kernel_arguments_go_to_ignition_unless_one_is_repeated(agent, tree):
    result = render(agent, source_of(agent, machine_config("50-test", kernelArguments=["nosmt a=1", "b"])))
    assert result.stderr == ""
    assert provision(tree, result.stdout) == ["--should-exist", "nosmt", "--should-exist", "a=1",
                                              "--should-exist", "b"]

    pages = ["hugepagesz=1G hugepages=4", "hugepagesz=2M hugepages=4"]
    result = render(agent, source_of(agent, machine_config("50-test", kernelArguments=pages)))
    assert "kernelArguments" not in result.json and "cannot give a kernel argument twice" in result.stderr


def test_what_ignition_cannot_do_is_named_and_not_recorded_as_done(agent):
    result = render(agent, source_of(agent, machine_config(
        "50-test", files=[file("/etc/a", "x")], osImageURL="registry.example/os:1", extensions=["usbguard"],
        kernelType="realtime", fips=True)))
    for field in "osImageURL", "extensions", "kernelType", "fips":
        assert f"spec.{field}: " in result.stderr

    record, = (entry for entry in result.json["storage"]["files"] if entry["path"] == CURRENT)
    recorded = json.loads(decode(record["contents"]))
    assert record["mode"] == 0o600 and recorded["metadata"]["name"].startswith("part-of-rendered-worker-")
    assert not {"osImageURL", "extensions", "kernelType"} & set(recorded["spec"])


def test_the_agents_first_update_brings_the_image_and_nothing_else(sysroot, registry, manifests):
    image = push_image(registry, "os", [layer(os_tree("1"))])
    config = {"osImageURL": image, "files": [file("/etc/a", "x")]}
    host = OsHost(sysroot, manifests)
    source = source_of(host.agent, machine_config("50-os", **config))
    provision(sysroot.default, render(host.agent, source).stdout)

    assert changes(host.plan(**config)) == [("change", "image", image)]
    root = host.apply(**config)
    assert version_of(root) == "1" and (root / "etc/a").read_text() == "x"
    assert not (host.apply(osImageURL=image) / "etc/a").exists()


def test_the_service_sets_the_sticky_bit_that_ignition_leaves_out(agent, tree):
    source = source_of(agent, machine_config("50-test", files=[file("/etc/a", "x")],
                                             directories=[{"path": "/var/drop", "mode": 0o1777}]))
    result = render(agent, source)
    assert "directory /var/drop: Ignition sets no setuid" in result.stderr
    provision(tree, result.stdout)
    assert stat.S_IMODE((tree / "var/drop").stat().st_mode) == 0o755
    assert changes(agent.plan(source)) == [("change", "directory", "/var/drop")]

    with agent.service("--from", source) as daemon:
        daemon.wait_for(lambda: stat.S_IMODE((tree / "var/drop").stat().st_mode) == 0o1777, "the sticky bit")


LUKS = {"name": "data", "device": "/dev/vdb"}
TANG = {"url": "http://tang.example", "thumbprint": "x"}


@pytest.mark.parametrize("version, sections", [
    ("3.0.0", {}),
    ("3.1.0", {"storage": {"files": [{"path": "/a", "contents": {"source": "data:,x",
                                                                 "verification": {"hash": SHA256}}}]}}),
    ("3.1.0", {"ignition": {"config": {"merge": [{"source": "https://a.example", "compression": "gzip"}]}}}),
    ("3.2.0", {"ignition": {"config": {"merge": [{"source": "gs://bucket/a"}]}}}),
    ("3.2.0", {"storage": {"luks": [{**LUKS, "clevis": {"tang": [TANG]}}]}}),
    ("3.3.0", {"storage": {"filesystems": [{"device": "/dev/vdb", "format": "none"}]}}),
    ("3.3.0", {"kernelArguments": {"shouldNotExist": ["quiet"]}}),
    ("3.4.0", {"storage": {"luks": [{**LUKS, "clevis": {"tang": [{**TANG, "advertisement": "{}"}]}}]}}),
    ("3.5.0", {"storage": {"luks": [{**LUKS, "cex": {"enabled": True}}]}}),
])
def test_the_version_is_the_lowest_that_fits(agent, version, sections):
    config = render(agent, with_ignition(agent, **sections)).json
    assert config["ignition"]["version"] == version

    minor = int(version[2])
    if minor <= 3:
        assert validate(config) == (True, "")
    if 1 <= minor <= 4:
        config["ignition"]["version"] = f"3.{minor - 1}.0"
        assert validate(config) != (True, "")


@pytest.mark.parametrize("sections, complaint", [
    ({"ignition": {"config": {"replace": {"source": "https://a.example"}}}}, "would drop the rest"),
    ({"storage": {"files": [file(CURRENT, "x")]}}, "is the agent's own"),
    ({"storage": {"links": [{"path": f"/{RECORDS}", "target": "/var"}]}}, "is the agent's own"),
])
def test_what_would_spoil_the_install_is_refused(agent, sections, complaint):
    result = render(agent, with_ignition(agent, **sections), expect=1)
    assert complaint in result.stderr and result.stdout == ""


UNIT, DROPIN, TEXT = f"/{UNITS}/a.service", f"/{UNITS}/a.service.d/b.conf", "[Unit]\n"
MASK = {"path": UNIT, "target": "/dev/null"}


def unit(**fields):
    return [{"name": "a.service", **fields}]


@pytest.mark.parametrize("parts, code", [
    *(({"files": [file(path, "x")]}, "ReservedPath") for path in (
        f"/{RECORDS}/currentimage", f"/{RECORDS}/orig/a", f"/{RECORDS}/noorig/a", "/var/lib/mcagent/a",
        f"/{RECORDS}/mcagent-ledger.json", f"/{RECORDS}/mcagent-certificates.json")),
    ({"directories": [{"path": "/var/lib/mcagent"}]}, "ReservedPath"),
    ({"directories": [{"path": f"/{RECORDS}"}], "files": [file(f"/{RECORDS}/other", "x")]}, None),
    ({"files": [file(UNIT, "#")], "units": unit(contents=TEXT)}, "PathConflict"),
    ({"files": [file(UNIT, TEXT, mode=0o600)], "units": unit(contents=TEXT)}, "PathConflict"),
    ({"files": [file(UNIT, TEXT)], "units": unit(contents=TEXT, mask=True)}, "PathConflict"),
    ({"links": [MASK], "units": unit(mask=False)}, "PathConflict"),
    *(({"files": [file(DROPIN, "#")], "units": unit(dropins=[{"name": "b.conf", "contents": text}])},
       "PathConflict") for text in (TEXT, "")),
    ({"files": [file(UNIT, TEXT)], "units": unit(contents=TEXT)}, None),
    ({"links": [MASK], "units": unit(mask=True)}, None),
    ({"files": [file(UNIT, service()), file(DROPIN, TEXT)],
      "units": unit(enabled=True, dropins=[{"name": "b.conf"}])}, None),
])
def test_a_path_is_refused_for_the_install_just_if_the_agent_would_refuse_it(agent, parts, code):
    source = source_of(agent, machine_config("50-test", **parts))
    assert agent.plan(source, expect=None).codes == ([code] if code else [])
    result = render(agent, source, expect=1 if code else 0)
    words = {"ReservedPath": "is the agent's own", "PathConflict": "is also claimed by"}
    assert code is None or (words[code] in result.stderr and result.stdout == "")


def test_the_output_file_is_private_and_outlasts_a_refusal(agent, tmp_path):
    source = source_of(agent, machine_config("50-test", files=[file("/etc/a", "x")]))
    output = tmp_path / "node.ign"
    output.write_text("older")
    assert render(agent, source, "--output", output).stdout == ""
    assert output.read_text() == render(agent, source).stdout
    assert stat.S_IMODE(output.stat().st_mode) == 0o600

    written = output.read_text()
    render(agent, tmp_path / "absent.yaml", "--output", output, expect=1)
    assert output.read_text() == written
    assert "is no regular file" in render(agent, source, "--output", tmp_path, expect=1).stderr
    assert "choose one of machineconfig" in agent.run("render", "--format", "butane", expect=2).stderr
    assert "go with render" in agent.run("status", "--output", output, expect=2).stderr
