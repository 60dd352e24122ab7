"""The parser gives the verdict of ignition-validate, apart from the differences that the manual lists."""

import json
import re
from collections import Counter

import pytest

from beds.agent import file, machine_config, write_files
from beds.ignition import validate
from beds.ignition_configs import generate
from beds.plain import RECORDS, source_of
from beds.process import CHECKOUT
from beds.soak import SOAK

CONFIGS = 8000 if SOAK else 300


def files(**fields):
    return {"storage": {"files": [{"path": "/etc/a", **fields}]}}


def units(**fields):
    return {"systemd": {"units": [{"name": "a.service", **fields}]}}


# Each has its name in docs/provisioning.md, what the agent then says, and an example.
ONLY_WE_REFUSE = {
    "Append": ("append is not supported", files(append=[{"source": "data:,"}])),
    "Remote source": (r'is a remote source|source is ""|contents.source: not a data URL',
                      files(contents={"source": "https://a.example"})),
    "Wrong contents": ("hash does not match|data is not gzip",
                       files(contents={"source": "data:,x", "compression": "gzip"})),
    "Special mode": ("has a setuid, setgid or sticky bit|mode 644 is octal", files(mode=0o4755)),
    "Odd path": ("path is the root directory|(path|target) holds a control character", files(path="/")),
    "Odd owner": ("id is out of range", files(user={"id": -1})),
    "No target": ("target is missing", {"storage": {"links": [{"path": "/etc/a", "target": ""}]}}),
    "Odd account": ("a user has no name|holds a colon or a", {"passwd": {"users": [{"name": "a:b"}]}}),
    "Odd unit name": ("name is not that of a (unit|drop-in)", units(name="../a.service")),
    "Odd unit text": (r"line \d+ of contents", units(contents="[Un\nit]\n")),
    "Odd compression": (r"ignition\.\S+compression is unknown;", {"ignition": {
        "version": "3.0.0", "config": {"replace": {"source": "data:,", "compression": "xz"}}}}),
}
NULL_ITEM = "Null item"


def has_null_item(value):
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return (isinstance(value, list) and None in value) or any(map(has_null_item, members))


def without_null_items(value):
    if isinstance(value, list):
        return [without_null_items(item) for item in value if item is not None]
    if isinstance(value, dict):
        return {key: without_null_items(item) for key, item in value.items()}
    return value


def compare(agent, config):
    """"valid" or "invalid" if both say so; else the name of the difference, or what both said."""
    manifest = machine_config("50-test")
    manifest["spec"]["config"] = config
    result = agent.run("render", "--from", "-", stdin=json.dumps(manifest), expect=None)
    valid, report = validate(config)
    story = f"{json.dumps(config)}\nignition-validate: {report}\nmcagent: {result.stderr}"

    if valid == (result.returncode == 0):
        return "valid" if valid else "invalid"
    if not valid:
        return NULL_ITEM if has_null_item(config) and validate(without_null_items(config))[0] else story
    names = [next((name for name, (pattern, _) in ONLY_WE_REFUSE.items() if re.search(pattern, line)), None)
             for line in result.stderr.splitlines() if line.startswith("error")]
    if "Odd compression" in names and "Unused key compression" not in report:
        return story
    return names[0] if names and all(names) else story


@pytest.mark.slow
def test_generated_configs_get_the_same_verdict(agent):
    outcomes = Counter(compare(agent, generate(seed)) for seed in range(CONFIGS))
    unexplained = set(outcomes) - {"valid", "invalid", NULL_ITEM, *ONLY_WE_REFUSE}
    assert not unexplained, "\n".join(unexplained)
    print(outcomes)
    assert min(outcomes["valid"], outcomes["invalid"]) > CONFIGS / 4
    assert outcomes["valid"] + outcomes["invalid"] > CONFIGS * 0.9


def test_each_difference_is_real_and_documented(agent):
    examples = {name: example for name, (_, example) in ONLY_WE_REFUSE.items()}
    examples[NULL_ITEM] = {"storage": {"files": [None]}}
    for name, example in examples.items():
        assert compare(agent, {"ignition": {"version": "3.2.0"}, **example}) == name

    section = (CHECKOUT / "docs/provisioning.md").read_text().split("## Differences")[1]
    assert re.findall(r"^\| ([A-Z][a-z ]+) \|", section, re.MULTILINE) == ["Name", *examples]


def test_a_stored_config_that_breaks_ignitions_rules_still_opens(agent, tree):
    manifest = machine_config("rendered-old", files=[file("/etc/a", "x")],
                              units=[{"name": "a.service", "contents": "[Unit]\nA=b \\\n#c\nd\n"}],
                              users=[{"name": "core", "sshAuthorizedKeys": ["hush", "hush"]}])
    refusal = agent.plan(source_of(agent, manifest), expect=1).output
    assert "units[0].contents has at line 4 what Ignition cannot read" in refusal
    assert re.search(r"yaml:\d+: MachineConfig rendered-old: \S+sshAuthorizedKeys\[1\] repeats", refusal)
    assert "hush" not in refusal

    write_files(tree, {f"{RECORDS}/currentconfig": json.dumps(manifest), "etc/a": "x"})
    report = agent.plan(source_of(agent, machine_config("50-new"))).json
    assert report["current"]["config"] == "rendered-old" and report["warnings"] == []
    assert [(change["action"], change["name"]) for change in report["changes"]] == [("remove", "/etc/a")]
