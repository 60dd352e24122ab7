"""mcagent render: from manifests to one MachineConfig."""

import base64
import gzip
import itertools
import json

import pytest
import yaml

from beds.agent import API_VERSION, ROLE_LABEL, file, machine_config, write_files, write_manifests
from beds.cluster_configs import feature_gate, gates_for
from beds.plain import decode, entries, source_of
from beds.release import cluster_version, controller_config

GZIPPED = {"compression": "gzip", "source": "data:;base64," + base64.b64encode(gzip.compress(b"hi")).decode()}
PLAIN = {"source": "data:,hi"}
HASH_OF_HI = "sha256-8f434346648f6b96df89dda901c5176b10a6d83961dd3c1ac88b59b2dc327aa4"
PINNED = "registry.invalid/pinned@sha256:" + "c" * 64


def render(agent, *manifests, pool="worker", expect=0):
    return agent.run("render", "--json", "--pool", pool, "--from", source_of(agent, *manifests),
                     expect=expect)


def with_ignition(config, name="50-test"):
    return {**machine_config(name), "spec": {"config": config}}


def marked(name, role="worker", **labels):
    """A config that shows in the result, and in which place."""
    config = machine_config(name, role=role, kernelArguments=[name])
    config["metadata"].setdefault("labels", {}).update(labels)
    return config


def pool_object(name, selector=None, stream=None):
    workers = {"matchLabels": {ROLE_LABEL: "worker"}}
    spec = {"machineConfigSelector": workers if selector is None else selector}
    if stream:
        spec["osImageStream"] = {"name": stream}
    return {"apiVersion": API_VERSION, "kind": "MachineConfigPool", "metadata": {"name": name}, "spec": spec}


def image(kind, stream):
    return f"registry.invalid/{kind}-{stream}@sha256:" + "a" * 64


def streams(default="nine", names=("nine", "ten"), version="v1"):
    available = [{"name": name, "osImage": image("os", name), "osExtensionsImage": image("ext", name)}
                 for name in names]
    chosen = {"defaultStream": default} if default else {}
    return {"apiVersion": f"machineconfiguration.openshift.io/{version}", "kind": "OSImageStream",
            "metadata": {"name": "cluster"}, "spec": chosen if version == "v1" else {},
            "status": {**chosen, "availableStreams": available}}


@pytest.mark.parametrize("field, values, merged", [
    ("kernelArguments", [["a b", "c"], None, ["c", "a"]], ["a b", "c", "c", "a"]),
    ("extensions", [["usbguard"], ["sysstat", "usbguard"]], ["usbguard", "sysstat", "usbguard"]),
    ("fips", [True, False], True),
    ("kernelType", ["realtime", "default", ""], "realtime"),
    ("kernelType", ["realtime", "64k-pages"], "64k-pages"),
    ("kernelType", [""], "default"),
    ("osImageURL", [image("os", "x"), PINNED, ""], PINNED),
    ("baseOSExtensionsContainerImage", [image("ext", "x"), PINNED, ""], PINNED),
])
def test_spec_fields_merge_by_their_own_rules(agent, field, values, merged):
    configs = [machine_config(f"{index}-part", **{field: value}) for index, value in enumerate(values)]
    assert render(agent, *configs).json["spec"][field] == merged


def test_image_of_a_generated_config_is_no_override(agent):
    generated = machine_config("99-generated", osImageURL=PINNED)
    generated["metadata"]["annotations"] = {
        "machineconfiguration.openshift.io/generated-by-controller-version": "abc"}
    assert render(agent, generated, streams()).json["spec"]["osImageURL"] == image("os", "nine")


@pytest.mark.parametrize("earlier, later, merged", [
    pytest.param({"mode": 0o600, "user": {"name": "core"}, "contents": {"source": "data:,old"}},
                 {"contents": PLAIN}, {"mode": 0o600, "user": {"name": "core"}, "contents": PLAIN},
                 id="omitted-fields-survive"),
    pytest.param({"mode": 0o600, "contents": PLAIN}, {"mode": 0, "overwrite": False},
                 {"mode": 0, "overwrite": False, "contents": PLAIN}, id="zero-and-false-replace"),
    pytest.param({"contents": GZIPPED}, {"contents": PLAIN}, {"contents": PLAIN},
                 id="compression-goes-with-its-source"),
    pytest.param({"contents": GZIPPED}, {"mode": 0o600}, {"mode": 0o600, "contents": GZIPPED},
                 id="compression-stays-with-its-source"),
    pytest.param({"contents": {**PLAIN, "verification": {"hash": HASH_OF_HI}}},
                 {"contents": {"source": "data:,new"}}, {"contents": {"source": "data:,new"}},
                 id="hash-goes-with-its-source"),
    pytest.param({"contents": PLAIN, "user": {"id": 5}}, {"user": {"name": "core"}},
                 {"contents": PLAIN, "user": {"name": "core"}}, id="owner-is-replaced-whole"),
])
def test_entries_for_one_path_merge_field_by_field(agent, earlier, later, merged):
    spec = render(agent, machine_config("10-a", files=[{"path": "/etc/a", **earlier}]),
                  machine_config("20-b", files=[{"path": "/etc/a", **later}])).json["spec"]
    assert entries(spec, "storage", "files") == [{"path": "/etc/a", "overwrite": True, **merged}]


def test_later_header_with_no_value_removes_the_earlier_one(agent):
    def resource(headers):
        return {"source": "https://a.example", **({"httpHeaders": headers} if headers else {})}

    def fetching(name, headers):
        each = resource(headers)
        return with_ignition({"ignition": {"version": "3.5.0", "config": {"merge": [each], "replace": each}}},
                             name)

    a, b, c = ({"name": name, "value": "1"} for name in "abc")
    no_a, no_b = {"name": "a"}, {"name": "b"}
    for later, merged, replaced in ([no_a, c], [b, c], [c]), ([no_b, no_a], [], []):
        spec = render(agent, fetching("10-a", [a, b]), fetching("20-b", later)).json["spec"]
        assert spec["config"]["ignition"]["config"] == {"merge": [resource(merged)],
                                                        "replace": resource(replaced)}


def test_file_without_a_source_is_given_no_overwrite(agent):
    bare = {"path": "/etc/a", "mode": 0o600}
    spec = render(agent, machine_config("10-a", files=[bare])).json["spec"]
    assert entries(spec, "storage", "files") == [bare]


def test_later_entry_of_another_type_takes_the_path(agent):
    link = {"path": "/etc/a", "target": "b"}
    spec = render(agent, machine_config("10-a", files=[file("/etc/a", "x")]),
                  machine_config("20-b", links=[link])).json["spec"]
    assert spec["config"]["storage"] == {"links": [link]}


def test_units_and_keys_merge_by_name_and_keep_their_places(agent):
    one, two = ({"name": f"{number}.conf", "contents": f"# {number}\n"} for number in (1, 2))
    earlier = machine_config("10-a", users=[{"name": "core", "sshAuthorizedKeys": ["b", "a"]}], units=[
        {"name": "z.service", "contents": "[Unit]\n", "enabled": True, "dropins": [two]}])
    later = machine_config("20-b", users=[{"name": "core", "sshAuthorizedKeys": ["c", "b"]}], units=[
        {"name": "a.service", "mask": True}, {"name": "z.service", "enabled": False, "dropins": [one]}])

    spec = render(agent, earlier, later).json["spec"]

    assert entries(spec, "passwd", "users") == [{"name": "core", "sshAuthorizedKeys": ["b", "a", "c"]}]
    assert entries(spec, "systemd", "units") == [
        {"name": "z.service", "contents": "[Unit]\n", "enabled": False, "dropins": [two, one]},
        {"name": "a.service", "mask": True}]


@pytest.mark.parametrize("pool, taken", [
    ("worker", ["100-worker", "99-worker", "50-any"]),
    ("edge", ["100-worker", "99-worker", "00-edge", "50-any"]),
    ("master", ["10-master", "50-any"]),
])
def test_pool_takes_worker_configs_first_and_names_what_it_leaves_out(agent, pool, taken):
    roles = {"99-worker": "worker", "00-edge": "edge", "10-master": "master", "50-any": None,
             "100-worker": "worker"}
    result = render(agent, *(marked(name, role) for name, role in roles.items()), pool=pool)
    assert result.json["spec"]["kernelArguments"] == taken
    assert {name for name in roles if name in result.stderr} == set(roles) - set(taken)


def expression(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize("selector, taken", [
    ({"matchLabels": {"tier": "gold"}}, "ac"),
    ({"matchLabels": {"tier": "gold", ROLE_LABEL: "edge"}}, "c"),
    (expression(ROLE_LABEL, "In", "worker", "edge"), "abc"),
    (expression("tier", "NotIn", "gold"), "bd"),
    (expression("tier", "Exists"), "acd"),
    (expression("tier", "DoesNotExist"), "b"),
    ({"matchLabels": {ROLE_LABEL: "worker"}, **expression("tier", "Exists")}, "a"),
    ({}, ""),
    ({"matchLabels": {}}, ""),
    ({"matchLabels": {}, "matchExpressions": []}, ""),
])
def test_pool_object_selects_by_labels(agent, selector, taken):
    result = render(agent, pool_object("edge", selector), marked("a", tier="gold"), marked("b"),
                    marked("c", "edge", tier="gold"), marked("d", "infra", tier="tin"),
                    pool="edge", expect=0 if taken else 1)
    if taken:
        assert result.json["spec"]["kernelArguments"] == list(taken)
    else:
        assert "selects no MachineConfig" in result.output


def test_a_paused_pool_renders_on_and_holds_all_but_a_hosts_first_config(agent):
    def source(text, paused):
        pool = pool_object("worker")
        pool["spec"]["paused"] = paused
        return source_of(agent, pool, machine_config("a", files=[file("/etc/a", text)]))

    assert agent.apply(source("first", True)).json["state"] == "Done"
    assert "spec.paused" in agent.plan(source("second", True)).json["waitingFor"]
    held = agent.apply(source("second", True)).json
    assert held["state"] == "Working" and "spec.paused" in held["waitingFor"]
    assert (agent.root / "etc/a").read_text() == "first"

    done = agent.apply(source("second", False)).json
    assert (done["state"], done["current"]) == ("Done", held["desired"])
    assert (agent.root / "etc/a").read_text() == "second"


@pytest.mark.parametrize("pool, objects, stream", [
    pytest.param("worker", [streams()], "nine", id="default"),
    pytest.param("worker", [streams("ten", version="v1alpha1")], "ten", id="v1alpha1"),
    pytest.param("worker", [streams(None, ["only"])], "only", id="only-stream"),
    pytest.param("worker", [streams(), pool_object("worker", stream="ten")], "ten", id="own-choice"),
    pytest.param("edge", [streams(), pool_object("worker", stream="ten")], "ten", id="inherited"),
    pytest.param("edge", [streams("ten"), pool_object("worker", stream="ten"),
                          pool_object("edge", stream="nine")], "nine", id="own-choice-beats-inherited"),
    pytest.param("master", [streams(), pool_object("worker", stream="ten"), pool_object("master")], "nine",
                 id="master-does-not-inherit"),
])
def test_images_come_from_the_pools_stream(agent, pool, objects, stream):
    spec = render(agent, marked("a"), *objects, pool=pool).json["spec"]
    assert spec["osImageURL"] == image("os", stream)
    assert spec["baseOSExtensionsContainerImage"] == image("ext", stream)


def test_the_gate_for_streams_does_not_turn_them_off(agent):
    spec = render(agent, marked("a"), streams(), feature_gate(gates_for(OSStreams=False))).json["spec"]
    assert spec["osImageURL"] == image("os", "nine")


def test_override_beats_the_default_stream_but_keeps_its_extensions(agent):
    result = render(agent, machine_config("a", osImageURL=PINNED), streams())
    assert result.json["spec"]["osImageURL"] == PINNED
    assert result.json["spec"]["baseOSExtensionsContainerImage"] == image("ext", "nine")
    assert "osImageURL" in result.stderr


@pytest.mark.parametrize("objects, words", [
    pytest.param([streams(), pool_object("worker", stream="eleven")], ["eleven", "nine, ten"], id="unknown"),
    pytest.param([streams("eleven")], ["eleven", "nine, ten"], id="unknown-default"),
    pytest.param([streams(None)], ["defaultStream", "nine, ten"], id="none-chosen"),
    pytest.param([streams(names=[])], ["availableStreams"], id="empty-status"),
    pytest.param([pool_object("worker", stream="ten")], ["ten", "OSImageStream"], id="no-object"),
    pytest.param([streams(), pool_object("worker", stream="ten"), machine_config("b", osImageURL=PINNED)],
                 ["osImageURL", "ten"], id="override-of-own-choice"),
])
def test_stream_that_cannot_be_followed_fails_the_render(agent, objects, words):
    result = render(agent, marked("a"), *objects, expect=1)
    assert [word for word in words if word not in result.output] == []


@pytest.mark.parametrize("version", ["2.2.0", "3.0.0", "3.1.0", "3.2.0", "3.3.0", "3.4.0", "3.5.0"])
def test_every_ignition_version_is_raised_to_the_latest(agent, version):
    entry = {"path": "/etc/a", "contents": PLAIN}
    given = {**entry, "filesystem": "root"} if version == "2.2.0" else entry
    result = render(agent, with_ignition({"ignition": {"version": version}, "storage": {"files": [given]}}))
    assert result.json["spec"]["config"] == {"ignition": {"version": "3.5.0"},
                                             "storage": {"files": [{**entry, "overwrite": True}]}}
    assert result.stderr == ""


def test_ignition_2_repeats_collapse_to_the_last_entry(agent):
    one, two = ({"name": f"{number}.conf", "contents": f"# {number}\n"} for number in (1, 2))
    spec = render(agent, with_ignition({
        "ignition": {"version": "2.2.0"},
        "storage": {"files": [{"filesystem": "root", "path": path, "contents": {"source": f"data:,{text}"}}
                              for path, text in (("/etc/a", "old"), ("/etc//a", "new"))]},
        "systemd": {"units": [{"name": "a.service", "contents": "# old\n", "dropins": [one]},
                              {"name": "a.service", "enable": True, "mask": False, "dropins": [two]}]},
        "passwd": {"users": [{"name": "core", "sshAuthorizedKeys": keys}
                             for keys in (["a", "b"], ["b", "c"])]},
    })).json["spec"]

    assert [(entry["path"], decode(entry["contents"])) for entry in entries(spec, "storage", "files")] == [
        ("/etc/a", b"new")]
    assert entries(spec, "systemd", "units") == [
        {"name": "a.service", "enabled": True, "dropins": [two, one]}]
    assert entries(spec, "passwd", "users") == [{"name": "core", "sshAuthorizedKeys": ["b", "c", "a"]}]


def test_ignition_keys_match_in_any_case_and_null_is_absent(agent):
    spec = render(agent, with_ignition({
        "Ignition": {"Version": "3.4.0"}, "systemd": None,
        "STORAGE": {"Files": [{"Path": "/etc/a", "mode": None, "Contents": {"Source": "data:,hi"}}]},
    })).json["spec"]
    assert entries(spec, "storage", "files") == [{"path": "/etc/a", "contents": PLAIN, "overwrite": True}]


PARTS = [machine_config("10-a", files=[file("/etc/a", "old"), file("/etc/b", "b")]),
         machine_config("20-b", files=[file("/etc/a", "new \N{ROCKET}")])]
AS_YAML = yaml.safe_dump_all(PARTS)


@pytest.mark.parametrize("files", [
    pytest.param({"z.yml": yaml.safe_dump(PARTS[0]), "a/b.json": json.dumps(PARTS[1])}, id="tree-of-files"),
    pytest.param({"a.yaml": f"# about\n---\n---\n{AS_YAML}---\n# end\n"}, id="empty-documents"),
    pytest.param({"a.json": "\n".join(map(json.dumps, PARTS))}, id="json-lines"),
    pytest.param({"a.yaml": "\n---\n".join(map(json.dumps, PARTS))}, id="json-documents"),
    pytest.param({"a.yaml": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": PARTS})}, id="list"),
    pytest.param({"a.json": json.dumps({"kind": "MachineConfigList", "items": PARTS}, indent="\t")},
                 id="typed-list"),
    pytest.param({"a.yaml": AS_YAML, "b.yaml": AS_YAML}, id="same-objects-twice"),
    pytest.param({"a.yaml": AS_YAML, "README": "{", "a.yaml~": "{", ".a.yaml": "{"}, id="other-files"),
    pytest.param({"a.yaml": AS_YAML + "---\nkind: ConfigMap\n",
                  "b.yaml": f"apiVersion: {API_VERSION}\nkind: PinnedImageSet\n"}, id="other-kinds"),
    pytest.param({f"{part['metadata']['name']}.ign": json.dumps(part["spec"]["config"]) for part in PARTS},
                 id="bare-ignition"),
])
def test_packaging_of_the_manifests_does_not_matter(agent, manifests, files):
    write_files(manifests, files)
    assert agent.run("render", "--json", "--from", manifests).json == render(agent, *PARTS).json


TYPED = """\
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata: {name: a}
spec:
  config:
    ignition: {version: 3.4.0}
    storage:
      directories:
      - {path: /etc/a, mode: 0750}
    systemd:
      units:
      - name: a.service
        enabled: yes
        contents: |
          [Unit]
          Description=Caf\xe9\xa0noir
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize("text", [TYPED, json.dumps(yaml.safe_load(TYPED), indent=2, ensure_ascii=False)],
                         ids=["yaml", "json"])
def test_manifest_reads_the_same_however_an_editor_saved_it(agent, manifests, text, newline, encoding):
    (manifests / "a.yaml").write_bytes(text.replace("\n", newline).encode(encoding))
    spec = agent.run("render", "--json", "--from", manifests).json["spec"]
    assert entries(spec, "storage", "directories") == [{"path": "/etc/a", "mode": 0o750}]
    assert entries(spec, "systemd", "units") == [
        {"name": "a.service", "enabled": True, "contents": "[Unit]\nDescription=Caf\xe9\xa0noir\n"}]


def test_sources_add_up_and_one_may_be_standard_input(agent, manifests):
    first = write_manifests(manifests / "a.yaml", PARTS[0])
    result = agent.run("render", "--json", "--from", "-", "--from", first, stdin=json.dumps(PARTS[1]))
    assert result.json == render(agent, *PARTS).json


def test_lone_rendered_config_is_used_as_it_is(agent):
    config = machine_config("rendered-infra-0123", role=None, files=[file("/etc/a", "a")], osImageURL=PINNED)
    result = render(agent, config, streams()).json
    assert result["metadata"]["name"] == "rendered-infra-0123"
    assert result["spec"]["osImageURL"] == PINNED
    assert entries(result["spec"], "storage", "files") == [file("/etc/a", "a")]


def test_what_would_choose_the_os_is_reported_beside_a_lone_rendered_config(agent):
    objects = streams(), controller_config(), cluster_version(desired={"version": "4.22.0"})
    warnings = render(agent, machine_config("rendered-infra-0123"), *objects).stderr
    for each in objects:
        assert f"{each['kind']} {each['metadata']['name']}: skipped; a rendered config is used" in warnings


def name_of(agent, *manifests):
    return render(agent, *manifests).json["metadata"]["name"]


def test_name_is_the_same_for_any_order_and_encoding(agent):
    encodings = PLAIN, GZIPPED, {"source": "data:text/plain;base64,aGk="}, {"source": "data:,%68%69"}
    other = file("/etc/b", "")
    names = {name_of(agent, machine_config(name, files=files))
             for name, contents in zip("abcd", encodings)
             for files in itertools.permutations([{"path": "/etc/a", "contents": contents}, other])}
    assert len(names) == 1 and names.pop().startswith("rendered-worker-")


def test_name_differs_for_every_difference_in_meaning(agent):
    variants = [
        {}, {"files": [file("/etc/a", "a")]}, {"files": [file("/etc/a", "b")]},
        {"files": [file("/etc/b", "a")]}, {"files": [file("/etc/a", "a", mode=0o600)]},
        {"files": [file("/etc/a", "a", user={"id": 1})]}, {"files": [file("/etc/a", "a", group={"id": 1})]},
        {"files": [file("/etc/a", "")]}, {"files": [{"path": "/etc/a"}]},
        {"directories": [{"path": "/etc/a"}]},
        {"links": [{"path": "/etc/a", "target": "a"}]}, {"links": [{"path": "/etc/a", "target": "b"}]},
        {"links": [{"path": "/etc/a", "target": "b", "hard": True}]},
        *({"units": [{"name": "a.service", key: value}]}
          for key in ("enabled", "mask") for value in (True, False)),
        {"users": [{"name": "core", "passwordHash": "a"}]},
        {"users": [{"name": "core", "sshAuthorizedKeys": ["a"]}]},
        {"kernelArguments": ["a", "b"]}, {"kernelArguments": ["b", "a"]}, {"extensions": ["sysstat"]},
        {"kernelType": "realtime"}, {"osImageURL": PINNED}, {"fips": True},
    ]
    assert len({name_of(agent, machine_config("a", **parts)) for parts in variants}) == len(variants)


def test_yaml_output_reads_back_equal(agent):
    awkward = ["yes", "No", "null", "~", "0644", "1e3", "0x1f", "1_000", "12:30", "2001-01-01", ".inf",
               "=", "<<", "a: b", "a #b", "- a", " a", "a ", "*a", "'", '"', "\\", "\t", "a\n", "a\n\n",
               "\n a", " a\nb", "a\r\n", "a \nb", "\x1b", "\x85", "\u2028", "\ufeff", "\N{ROCKET}", "---",
               "long " * 40]
    units = [{"name": f"u{index}.service", "contents": text} for index, text in enumerate(awkward)]
    given = json.dumps(machine_config("a", units=units))
    expected = agent.run("render", "--json", "--from", "-", stdin=given).json
    assert entries(expected["spec"], "systemd", "units") == units

    text = agent.run("render", "--from", "-", stdin=given).stdout

    assert yaml.safe_load(text) == expected
    assert agent.run("render", "--json", "--from", "-", stdin=text).json == expected
