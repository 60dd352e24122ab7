"""Beyond each limit of docs/limits.md a refusal, and just within it an update: both in bounded memory."""

import base64
import gzip
import json
import os
import re
import resource
import subprocess

import pytest

from beds.agent import Result, binary, environment, file, machine_config, snapshot, write_files
from beds.plain import UNITS, service
from beds.process import CHECKOUT
from beds.soak import SOAK

MIB = 1 << 20
MEMORY_BYTES = 256 * MIB
REFUSAL_CPU_SECONDS = 8
UPDATE_CPU_SECONDS = 120
PACKED_MIB = gzip.compress(bytes(MIB))
HEAD = "apiVersion: machineconfiguration.openshift.io/v1\nkind: MachineConfig\nmetadata: {name: a}\n"


def read_limits():
    limits = {"KIB": 1024, "MIB": MIB}
    for name, text in re.findall(r"^#define MCA_MAX_(\w+) +\(?([^/)\n]+)",
                                 (CHECKOUT / "common/limits.h").read_text(),
                                 re.MULTILINE):
        limits[name] = 1
        for factor in map(str.strip, text.split("*")):
            limits[name] *= int(factor) if factor.isdigit() else limits[factor.removeprefix("MCA_")]
    return limits


MAX = read_limits()

pytestmark = [pytest.mark.slow, pytest.mark.plain,
              pytest.mark.skipif(b"__asan_init" in binary().read_bytes(), reason="ASan reserves terabytes")]


def capped(agent, source, *args, cpu_seconds, memory_bytes=MEMORY_BYTES):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))

    done = subprocess.run(agent.command("--once", "--json", "--os-backend", "none", "--from", source, *args),
                          env=environment(), preexec_fn=cap, capture_output=True, text=True)
    return Result(done.returncode, done.stdout, done.stderr)


def write_source(directory, texts):
    """Each of `texts` is a manifest file: as it is, or as JSON."""
    for old in directory.iterdir():
        old.unlink()
    for number, text in enumerate(texts if isinstance(texts, list) else [texts]):
        (directory / f"{number:05}.yaml").write_text(text if isinstance(text, str) else json.dumps(text))
    return directory


def config(name="a", **parts):
    return machine_config(name, **parts)


def with_status(text):
    """A MachineConfig in JSON, with `text` where any shape is allowed."""
    return json.dumps(config())[:-1] + ', "status": {"a": ' + text + "}}"


def zeros(path, mebibytes, tail=b""):
    packed = base64.b64encode(PACKED_MIB * mebibytes + tail).decode()
    return {"path": path, "contents": {"source": "data:;base64," + packed, "compression": "gzip"}}


def small(count, prefix="/etc/many/", text="x"):
    return [{"path": f"{prefix}{number}", "contents": {"source": "data:," + text}} for number in range(count)]


def units(count, **fields):
    return [{"name": f"u{number}.service", **fields} for number in range(count)]


def version_2(**sections):
    return {"ignition": {"version": "2.2.0"}, **sections}


def spec(ignition):
    return {**config(), "spec": {"config": ignition}}


BEYOND = {
    "bytes-in-all": (lambda: [with_status('"x"') + " " * (33 * MIB)] * 2, "64 MiB in all"),
    "documents": (lambda: "---\n" * (4 * MIB), "documents"),
    "files": (lambda: [""] * 100 + ["---\n" * 5001] * 2, "documents"),
    "configs": (lambda: [{"kind": "List", "items": [config(f"c{n}") for n in range(20000)]}],
                "MachineConfigs"),
    "tiny-json-values": (lambda: with_status("[" + "{}," * (20 * MIB) + "1]"), "values"),
    "tiny-yaml-values": (lambda: HEAD + "status:\n" + "- {}\n" * (10 * MIB), "values"),
    "values-in-all": (lambda: [with_status("[" + "{}," * 100000 + "1]")] * 30, "values"),
    "json-depth": (lambda: with_status("[" * 100000), "depth|deep"),
    "yaml-depth": (lambda: HEAD + "status: " + "[" * (10 * MIB), "deep"),
    "depth-by-aliases": (lambda: HEAD + "status:\n  a0: &a0 x\n" + "".join(
        f"  a{n + 1}: &a{n + 1} {'[' * 50}*a{n}{']' * 50}\n" for n in range(50)), "levels"),
    "alias-of-a-text": (lambda: f"a: &a {'x' * MIB}\nb: [{'*a, ' * 1000}]\n", "aliases"),
    "alias-of-keys": (lambda: f"a: &a {{{'k' * 1000}: 1}}\nb: [{'*a, ' * 100000}]\n", "aliases"),
    "anchors": (lambda: "".join(f"- &a{n} x\n" for n in range(20000)), "anchors"),
    "tag-directives": (lambda: "".join(f"%TAG !t{n}! x\n" for n in range(500000)) + "---\n", "%TAG"),
    "long-key": (lambda: with_status('{"' + "k" * (60 * MIB) + '": 1}'), "key"),
    "long-json-string": (lambda: config("n" * (63 * MIB)), "string"),
    "long-yaml-string": (lambda: "kind: " + "k" * (63 * MIB), "string"),
    "long-name": (lambda: config("n" * MIB, files=small(10000)), "metadata.name"),
    "too-large-as-json": (lambda: HEAD + 'status:\n  a: &a "' + "\\a" * MIB + f'"\n  b: [{"*a, " * 20}]\n',
                          "as JSON"),
    "inflated-file": (lambda: config(files=[zeros("/etc/a", 4000)]), "64 MiB"),
    "inflated-files": (lambda: config(files=[zeros(f"/etc/{n}", 60) for n in range(100)]), "128 MiB"),
    "inflated-configs": (lambda: [config(f"c{n}", files=[zeros("/etc/a", 60)]) for n in range(100)],
                         "128 MiB"),
    "inflated-and-damaged": (lambda: config(files=[zeros(f"/etc/{n}", 60, b"x") for n in range(100)]),
                             "damaged"),
    "list": (lambda: config(files=[{}] * 200000), "items"),
    "entries-once-merged": (lambda: [config(c, files=small(7000, f"/etc/{c}/")) for c in "abc"], "items"),
    "drop-ins": (lambda: config(units=units(100, dropins=[{"name": f"{n}.conf"} for n in range(1000)])),
                 "drop-ins"),
    "units": (lambda: config(units=units(MAX["UNITS"] + 1)), "units"),
    "users": (lambda: config(users=[{"name": f"u{n}"} for n in range(MAX["USERS"] + 1)]), "users"),
    "owners": (lambda: config(files=[file(f"/{n}", "", user={"name": f"u{n}"}) for n in range(501)]),
               "owners"),
    "extensions": (lambda: config(extensions=[f"e{n}" for n in range(MAX["EXTENSIONS"] + 1)]), "extensions"),
    "kernel-arguments": (lambda: config(kernelArguments=["a " * MIB] * 20), "kernelArguments"),
    "long-path": (lambda: config(files=[file("/a" * MIB, "")]), "too long"),
    "deep-path": (lambda: config(files=[file("/a" * (MAX["PATH_DEPTH"] + 1), "")]), "parts"),
    "all-paths": (lambda: config(files=small(1000, ("/" + "d" * 200) * 19)), "paths"),
    "parents": (lambda: config(files=[file(f"/{n}" + "/d" * 30, "") for n in range(15000)]), "parents"),
    "long-paths-by-a-link": (lambda: config(links=[{"path": "/a", "target": ("/" + "d" * 200) * 19}],
                                            files=small(15000, "/a/")), "long ones"),
    "link-that-wanders": (lambda: config(links=[{"path": "/a", "target": "x/../" * 700}],
                                         files=small(15000, "/a/a/a/a/")), "names"),
    "also-without-end": (lambda: config(units=[
        {"name": "a@.service", "contents": service("Also=a@%i0.service a@%i1.service")},
        {"name": "a@x.service", "enabled": True}]), "sections lead to"),
    "huge-unit": (lambda: config(files=[file(f"/{UNITS}/a.service", "\n" * (20 * MIB))],
                                 units=[{"name": "a.service", "enabled": True}]), "MiB of text"),
    "huge-passwd": (lambda: config(files=[file("/etc/passwd", "x" * (5 * MIB))],
                                   users=[{"name": "core", "passwordHash": "*"}]), "/etc/passwd is larger"),
    "flood-of-problems": (lambda: spec({"ignition": {"version": "3.4.0"}, "systemd": {
        "units": [{"name": "x" * 3000, "dropins": [1] * 20000}] * 12}}), "must be a mapping"),
}


def choose(cases, *slowest):
    return [case for case in cases if SOAK or case not in slowest]


@pytest.mark.parametrize("case",
                         choose(BEYOND, "parents", "long-key", "long-json-string", "inflated-and-damaged",
                                        "inflated-files", "long-paths-by-a-link", "link-that-wanders"))
def test_beyond_a_limit_is_refused_in_little_memory_and_time(agent, manifests, case):
    make, cause = BEYOND[case]
    before = snapshot(agent.root)

    result = capped(agent, write_source(manifests, make()), "--apply", cpu_seconds=REFUSAL_CPU_SECONDS)
    write_source(manifests, [])

    assert (result.returncode, result.stderr) == (1, "")
    messages = [problem["message"] for problem in result.json["problems"]]
    assert re.search(rf"({cause}).*; \w+ ", messages[0]), messages[0]
    assert len(messages) <= MAX["FINDINGS"] and max(map(len, messages)) <= MAX["MESSAGE_BYTES"]
    assert snapshot(agent.root) == before


# Each takes a mark, so that a second config of the same shape changes everything.
WITHIN = {
    "usual-files": lambda mark: config(files=[file(f"/etc/many/{n}", mark * 1024, user={"name": "core"})
                                              for n in range(10000)]),
    "entries": lambda mark: config(files=small(MAX["ENTRIES"], "/etc/" + "d" * 90 + "/", mark)),
    "parents": lambda mark: config(files=[file(f"/{n}" + "/d" * 31, mark) for n in range(930)]),
    "large-file": lambda mark: config(files=[file("/etc/large", mark * (16 * MIB))]),
    "tiny-values": lambda mark: spec({"ignition": {"version": "3.4.0"}, "storage": {
        "files": small(1, text=mark),
        "disks": [{"device": f"/dev/d{d}", "partitions": [{"number": n + 1} for n in range(20000)]}
                  for d in range(6)]}}),
    "empty-mappings": lambda mark: {**config("rendered-a", files=small(1, text=mark)),
                                    "status": {"a": [{}] * 249000}},
    "configs": lambda mark: [config(f"c{n}", files=small(5, f"/etc/{n}-", mark)) for n in range(1000)],
    "units": lambda mark: config(units=units(MAX["UNITS"], contents=service(f"WantedBy={mark}.target"),
                                             enabled=mark == "a")),
    "repeats-in-version-2": lambda mark: spec(version_2(passwd={"users": [
        {"name": "core", "sshAuthorizedKeys": [f"{mark}{n}"]} for n in range(20000)]})),
    "flood-of-warnings": lambda mark: config(files=small(1, text=mark),
                                             **{f"k{n}": 1 for n in range(240000)}),
}


@pytest.mark.parametrize("case", choose(WITHIN, "parents", "configs"))
def test_just_within_the_limits_takes_little_memory(agent, manifests, case):
    """Writing takes long, so outside a soak the rarer shapes are only planned."""
    applies = SOAK or case in ("usual-files", "large-file")
    for mark in "ab" if applies else "a":
        result = capped(agent, write_source(manifests, WITHIN[case](mark)), *["--apply"] * applies,
                        cpu_seconds=UPDATE_CPU_SECONDS)
        assert (result.returncode, result.stderr) == (0, ""), result.stdout[-2000:]
        assert result.json["state"] == ("Done" if applies else "Pending") and result.json["changes"]


@pytest.mark.skipif(not SOAK, reason="set MCAGENT_SOAK=1")
def test_largest_file_is_applied_given_the_memory(agent, tree, manifests):
    data = os.urandom(47 * MIB)
    agent.apply(write_source(manifests, config(files=[file("/etc/a", data), zeros("/etc/b", 64)])))
    assert (tree / "etc/a").read_bytes() == data and (tree / "etc/b").stat().st_size == MAX["FILE_BYTES"]


def test_want_of_memory_is_told_and_changes_nothing(agent, manifests):
    before = snapshot(agent.root)
    source = write_source(manifests, config(files=[zeros("/etc/a", 60)]))
    result = capped(agent, source, "--apply", cpu_seconds=REFUSAL_CPU_SECONDS, memory_bytes=48 * MIB)
    assert result.returncode == 1 and "out of memory; " in result.stderr
    assert snapshot(agent.root) == before


def test_originals_that_could_not_be_kept_are_refused(agent, tree, manifests):
    for number in range(3):
        write_files(tree, {f"etc/many/{number}": ""})
        os.truncate(tree / f"etc/many/{number}", 50 * MIB)
    result = agent.plan(write_source(manifests, config(files=small(3))), expect=1)
    assert result.codes == ["PathConflict"] and "128 MiB" in result.stdout


def test_each_limit_is_in_the_manual():
    manual = (CHECKOUT / "docs/limits.md").read_text()
    for name, value in MAX.items():
        spellings = [f"{value:,}", f"{value / 1024:g} KiB", f"{value / MIB:,g} MiB"]
        row = re.search(rf"^\|.*`{name}`.*", manual, re.MULTILINE)
        assert name in ("KIB", "MIB") or (row and any(f" {each} |" in row[0] for each in spellings)), name
