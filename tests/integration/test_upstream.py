"""Agreement with machine-config-operator, on its own output and on MachineConfigs that people publish."""

import json
import re
import stat

import pytest
import yaml

from beds.agent import ROLE_LABEL, snapshot, write_files
from beds.plain import KEYS, UNITS, decode, entries, service, settle, visible

MERGE_CASES = 60
PUBLISHED = ["disable-chronyd", "kata-crio", "kata-remote-gzip", "kdump", "mask-chronyd", "multipathd",
             "scale-s390x", "sctp-module"]
SAMPLES = [f"machineconfigs/{name}.yaml" for name in PUBLISHED]
SAMPLES += ["rendered/master.json", "rendered/worker.json"]
SHIPPED_UNITS = ["chronyd.service", "kdump.service", "multipathd.service"]
IDS = {"root": 0, "core": 1000}


def meaning(spec):
    def unit(entry):
        return {**entry, "dropins": {dropin["name"]: dropin for dropin in entry.get("dropins", [])}}

    return {
        **spec,
        "config": spec["config"]["ignition"],
        "files": {entry["path"]: {**entry, "contents": decode(entry["contents"])}
                  for entry in entries(spec, "storage", "files")},
        "directories": entries(spec, "storage", "directories"),
        "links": entries(spec, "storage", "links"),
        "units": {entry["name"]: unit(entry) for entry in entries(spec, "systemd", "units")},
        "users": entries(spec, "passwd", "users"),
    }


@pytest.mark.parametrize("index", range(MERGE_CASES))
def test_merge_gives_what_upstream_gives(agent, upstream, index):
    cases = (upstream / "merge/cases.jsonl").read_text().splitlines()
    assert len(cases) == MERGE_CASES
    case = json.loads(cases[index])

    rendered = agent.run("render", "--json", "--pool", "edge", "--from", "-",
                         stdin=yaml.safe_dump_all(case["inputs"]))

    assert meaning(rendered.json["spec"]) == meaning(case["spec"])


def regular(data, mode=0o644, uid=0, gid=0):
    return stat.filemode(stat.S_IFREG | mode), uid, gid, data


def symlink(target):
    return "lrwxrwxrwx", 0, 0, target.encode()


def owner(entry, field):
    given = entry.get(field, {})
    return given.get("id", IDS[given.get("name", "root")])


def written_by_unit(unit):
    name, text = unit["name"], unit.get("contents")
    if unit.get("mask"):
        yield f"{UNITS}/{name}", symlink("/dev/null")
    elif text:
        yield f"{UNITS}/{name}", regular(text.encode())
    for dropin in unit.get("dropins", []):
        if dropin.get("contents"):
            yield f"{UNITS}/{name}.d/{dropin['name']}", regular(dropin["contents"].encode())
    if unit.get("enabled"):
        target = f"/{UNITS}/{name}" if text else f"/usr/lib/systemd/system/{name}"
        for key, other in re.findall(r"^(WantedBy|RequiredBy)=(\S+)$", text or service(), re.MULTILINE):
            yield f"{UNITS}/{other}.{'wants' if key == 'WantedBy' else 'requires'}/{name}", symlink(target)


def written_by(spec):
    for entry in entries(spec, "storage", "files"):
        yield entry["path"][1:], regular(decode(entry["contents"]), entry.get("mode", 0o644),
                                         owner(entry, "user"), owner(entry, "group"))
    for unit in entries(spec, "systemd", "units"):
        yield from written_by_unit(unit)
    for user in entries(spec, "passwd", "users"):
        keys = "".join(key + "\n" for key in user["sshAuthorizedKeys"])
        yield f"home/core/{KEYS}", regular(keys.encode(), 0o600, 1000, 1000)


def without_directories(found):
    return {name: entry for name, entry in found.items() if not entry[0].startswith("d")}


@pytest.mark.parametrize("sample", SAMPLES)
def test_real_config_writes_what_it_says_and_nothing_else(agent, tree, upstream, sample):
    write_files(tree, {f"usr/lib/systemd/system/{name}": service() for name in SHIPPED_UNITS})
    before = without_directories(visible(tree))
    configs = list(yaml.safe_load_all((upstream / sample).read_text()))
    pool = configs[0]["metadata"].get("labels", {}).get(ROLE_LABEL) or (upstream / sample).stem
    wanted = {name: entry for config in configs for name, entry in written_by(config["spec"])}

    settle(agent, upstream / sample, "--pool", pool, "--os-backend", "none")

    everything = snapshot(tree)
    assert {name: everything.get(name) for name in wanted} == wanted
    assert {name: entry for name, entry in without_directories(visible(tree)).items()
            if name not in wanted} == before
