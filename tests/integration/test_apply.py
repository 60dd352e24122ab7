"""Files, directories and links on a plain tree, and what comes back when they go."""

import base64
import gzip
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from beds.agent import (Agent, Result, binary, environment, file, machine_config, make_tree, snapshot,
                        write_files)
from beds.plain import (RECORDS, STATE, UNITS, apply, changes, inodes, plan, service, settle, source_of,
                        visible)

NOBODY = 65534


def packed(*members):
    return "data:;base64," + base64.b64encode(b"".join(map(gzip.compress, members))).decode()


@pytest.mark.parametrize("contents, data", [
    ({"source": "data:,"}, b""),
    ({"source": "data:;base64,"}, b""),
    ({"source": "data:,a%20b+c%0A"}, b"a b+c\n"),
    ({"source": "data:,%00%ff%FE,;?="}, b"\0\xff\xfe,;?="),
    ({"source": "data:text/plain;charset=utf-8;base64,aGk="}, b"hi"),
    ({"source": 'data:;note="a,b",c'}, b"c"),
    ({"source": "data:,hi", "compression": "", "verification": {}}, b"hi"),
    ({"source": "data:,hi", "verification": {"hash": "sha512-" + hashlib.sha512(b"hi").hexdigest()}}, b"hi"),
], ids=range(8))
def test_data_url_gives_its_bytes(agent, tree, contents, data):
    result = apply(agent, files=[{"path": "/etc/new/a", "contents": contents}])
    assert changes(result) == [("add", "file", "/etc/new/a")]
    assert snapshot(tree)["etc/new/a"] == ("-rw-r--r--", 0, 0, data)
    assert snapshot(tree)["etc/new"] == ("drwxr-xr-x", 0, 0, b"")


def test_gzip_is_inflated_for_writing_and_for_checking(agent, tree):
    digest = hashlib.sha256(b"one two").hexdigest()
    apply(agent, files=[{"path": "/etc/a", "contents": {
        "source": packed(b"one ", b"two"), "compression": "gzip",
        "verification": {"hash": f"sha256-{digest}"}}}])
    assert (tree / "etc/a").read_bytes() == b"one two"
    assert changes(plan(agent, files=[file("/etc/a", "one two")])) == []


@pytest.mark.parametrize("fields, found", [
    ({"mode": 0}, ("----------", 0, 0)),
    ({"mode": 0o777}, ("-rwxrwxrwx", 0, 0)),
    ({"user": {"id": 42}, "group": {"id": 43}}, ("-rw-r--r--", 42, 43)),
], ids=str)
def test_mode_and_owner_are_as_given_whatever_the_umask(agent, tree, fields, found):
    previous = os.umask(0o077)
    try:
        apply(agent, files=[file("/etc/new/a", "", **fields)])
    finally:
        os.umask(previous)
    assert snapshot(tree)["etc/new/a"][:3] == found
    assert snapshot(tree)["etc/new"][0] == "drwxr-xr-x"


def test_owner_names_are_looked_up_in_the_targets_database(agent, tree):
    write_files(tree, {"usr/lib/group": "daemon:x:777:\n"})
    apply(agent, files=[file("/etc/a", "", user={"name": "core"}),
                        file("/etc/b", "", group={"name": "daemon"})])
    assert [snapshot(tree)[name][1:3] for name in ("etc/a", "etc/b")] == [(1000, 0), (0, 777)]


def test_unchanged_file_is_not_rewritten(agent, tree):
    apply(agent, files=[file("/etc/same", "same"), file("/etc/other", "old")])
    before = inodes(tree)["etc/same"]
    result = apply(agent, files=[{"path": "/etc/same", "contents": {"source": "data:,same"}},
                                 file("/etc/other", "new")])
    assert changes(result) == [("change", "file", "/etc/other")]
    assert inodes(tree)["etc/same"] == before


def test_leftover_keys_and_a_missing_config_only_warn(agent, tree):
    leftovers = machine_config("a", files=[file("/etc/a", "a", filesystem="root")])
    leftovers["spec"]["config"]["networkd"] = {}

    result = settle(agent, source_of(agent, leftovers, {**machine_config("b"), "spec": {}}))

    assert (tree / "etc/a").read_text() == "a"
    [first, second] = result.json["warnings"]
    assert "files[0].filesystem" in first and "config.networkd" in second


def test_file_without_a_source_has_the_bytes_from_before(agent, tree):
    write_files(tree, {"etc/a": "original"})
    apply(agent, files=[file("/etc/a", "managed")])
    apply(agent, files=[{"path": "/etc/a", "mode": 0o600}, {"path": "/etc/b"}])
    assert snapshot(tree)["etc/a"] == ("-rw-------", 0, 0, b"original")
    assert snapshot(tree)["etc/b"] == ("-rw-r--r--", 0, 0, b"")


def test_directory_gets_its_mode_and_owner_and_gives_them_back(agent, tree):
    write_files(tree, {"srv/old/keep": ""})
    before = visible(tree)
    apply(agent, directories=[{"path": "/srv/old", "mode": 0o1777},
                              {"path": "/srv/new/deep", "mode": 0o2750, "user": {"name": "core"}}])
    assert [snapshot(tree)[name][:3] for name in ("srv/old", "srv/new", "srv/new/deep")] == [
        ("drwxrwxrwt", 0, 0), ("drwxr-xr-x", 0, 0), ("drwxr-s---", 1000, 0)]
    apply(agent)
    assert visible(tree) == before


def test_directory_that_holds_foreign_files_stays(agent, tree):
    apply(agent, directories=[{"path": "/srv/a"}], files=[file("/srv/a/ours", ""), file("/srv/b/ours", "")])
    write_files(tree, {"srv/a/theirs": "data"})
    apply(agent)
    assert sorted(snapshot(tree / "srv")) == ["a", "a/theirs"]


def test_symlink_points_where_it_is_told_even_at_nothing(agent, tree):
    for target in "../usr/share/zoneinfo/UTC", "/nowhere":
        apply(agent, links=[{"path": "/etc/localtime", "target": target}])
        assert os.readlink(tree / "etc/localtime") == target


def test_hard_link_follows_its_target_through_a_rewrite(agent, tree):
    for text in "one", "two":
        apply(agent, files=[file("/etc/z", text)],
              links=[{"path": "/etc/a", "target": "/etc/z", "hard": True}])
        assert (tree / "etc/a").samefile(tree / "etc/z") and (tree / "etc/a").read_text() == text


def test_hard_link_that_becomes_a_file_is_parted_from_its_target(agent, tree):
    apply(agent, files=[file("/etc/z", "x")], links=[{"path": "/etc/a", "target": "/etc/z", "hard": True}])
    apply(agent, files=[file("/etc/z", "x"), file("/etc/a", "y")])
    assert [(tree / name).read_text() for name in ("etc/a", "etc/z")] == ["y", "x"]


@pytest.mark.parametrize("target", ["var/opt", "/var/opt", "../../../../../../../../var/opt"])
def test_parent_symlink_resolves_inside_the_root(agent, tree, target):
    (tree / "opt").symlink_to(target)
    before = visible(tree)
    apply(agent, files=[file("/opt/mcagent-test/a", "a")])
    assert (tree / "var/opt/mcagent-test/a").read_text() == "a" and (tree / "opt").is_symlink()
    apply(agent)
    assert visible(tree) == before


def test_absolute_symlink_does_not_lead_out_of_the_root(agent, tree, manifests):
    (tree / "opt").symlink_to(manifests)
    apply(agent, files=[file("/opt/a", "a")])
    assert (tree / manifests.relative_to("/") / "a").read_text() == "a"
    assert list(manifests.iterdir()) == []


@pytest.mark.parametrize("path", ["/etc/file", "/etc/link"])
@pytest.mark.parametrize("kind", ["files", "links"])
def test_original_comes_back_after_several_configs(agent, tree, path, kind):
    write_files(tree, {"etc/file": "original"})
    os.chown(tree / "etc/file", 5, 6)
    (tree / "etc/file").chmod(0o4750)
    (tree / "etc/link").symlink_to("file")
    before = visible(tree)

    for text in "one", "two":
        apply(agent, **{kind: [file(path, text) if kind == "files" else {"path": path, "target": text}]})
        assert {name: entry[3] for name, entry in visible(tree).items() if entry != before[name]} == {
            path[1:]: text.encode()}
    assert snapshot(tree)[f"{RECORDS}/orig{path}.mcdorig"] == before[path[1:]]

    assert changes(apply(agent)) == [("remove", kind[:-1], path)]
    assert visible(tree) == before
    assert not os.path.lexists(tree / f"{RECORDS}/orig{path}.mcdorig")


@pytest.mark.parametrize("files", [[file("/etc/a", "one")], [file("/etc/a", "two")], []],
                         ids=["repaired", "changed", "dropped"])
def test_drifted_copy_is_saved_aside(agent, tree, files):
    apply(agent, files=[file("/etc/a", "one")])
    (tree / "etc/a").write_text("the admin's edit")

    result = apply(agent, files=files)

    saved = [name for name, entry in snapshot(tree).items() if entry[3] == b"the admin's edit"]
    assert len(saved) == 1 and saved[0].startswith(STATE)
    assert saved[0] in result.json["warnings"][0]


def test_second_drift_does_not_overwrite_the_first_saved_copy(agent, tree):
    for edit in "first edit", "second edit":
        apply(agent, files=[file("/etc/a", "one")])
        (tree / "etc/a").write_text(edit)
    apply(agent, files=[file("/etc/a", "one")])
    assert {b"first edit", b"second edit"} <= {entry[3] for entry in snapshot(tree / STATE).values()}


def test_stored_config_is_private_and_in_upstreams_form(agent, tree):
    name = apply(agent, files=[file("/etc/a", "a")]).json["current"]["config"]
    mode, _, _, text = snapshot(tree)[f"{RECORDS}/currentconfig"]
    assert mode == "-rw-------" and text.strip().count(b"\n") == 0
    assert json.loads(text)["metadata"]["name"] == name
    assert (tree / RECORDS / "currentimage").read_text() == ""


def test_node_is_taken_over_from_machine_config_daemon(agent, tree):
    theirs = machine_config("rendered-worker-old", role=None,
                            files=[file(f"/etc/{name}", "theirs") for name in ("saved", "stamped", "bare")],
                            units=[{"name": "a.service", "contents": service(), "enabled": True}])
    write_files(tree, {
        **{f"etc/{name}": "theirs" for name in ("saved", "stamped", "bare")}, f"{UNITS}/a.service": service(),
        f"{RECORDS}/currentconfig": json.dumps(theirs), f"{RECORDS}/currentimage": "",
        f"{RECORDS}/orig/etc/saved.mcdorig": "the OS's", f"{RECORDS}/noorig/etc/stamped.mcdnoorig": ""})
    (tree / UNITS / "multi-user.target.wants").mkdir()
    (tree / UNITS / "multi-user.target.wants/a.service").symlink_to(f"/{UNITS}/a.service")

    first = agent.plan(source_of(agent, theirs))
    assert (first.json["current"]["config"], changes(first)) == ("rendered-worker-old", [])
    apply(agent, files=[file("/etc/saved", "ours")])
    apply(agent)

    left = {name: entry[3] for name, entry in snapshot(tree / "etc").items() if not entry[0].startswith("d")}
    assert left["saved"] == b"the OS's"
    assert [name for name in left if re.search("orig|stamped|bare|a.service", name)] == []


@pytest.fixture
def unprivileged():
    """Applies as nobody, on a tree of nobody's, in a place that this account can reach."""
    with tempfile.TemporaryDirectory() as scratch:
        agent = Agent(make_tree(Path(scratch, "tree")))
        program = shutil.copy(binary(), scratch)
        for path in [Path(scratch), *Path(scratch).rglob("*")]:
            os.chown(path, NOBODY, NOBODY)

        def run(**parts):
            source = source_of(agent, machine_config("a", **parts))
            done = subprocess.run(agent.command("--once", "--apply", "--json", "--from", source),
                                  executable=program, user=NOBODY, group=NOBODY, extra_groups=[], cwd=scratch,
                                  env=environment(), capture_output=True, text=True)
            return Result(done.returncode, done.stdout, done.stderr)

        yield agent.root, run


def test_own_tree_needs_no_root(unprivileged):
    root, run = unprivileged
    parts = {"files": [file("/etc/new/a", "a", mode=0o400)],
             "units": [{"name": "a.service", "contents": service(), "enabled": True}]}
    before = visible(root)
    assert run(**parts).returncode == 0
    assert snapshot(root)["etc/new/a"] == ("-r--------", NOBODY, NOBODY, b"a")
    assert changes(run(**parts)) == []
    assert run().returncode == 0
    assert visible(root) == before


@pytest.mark.parametrize("entry", [file("/etc/a", "", user={"name": "core"}),
                                   file("/etc/a", "", group={"name": "core"}), file("/srv/a", "")],
                         ids=["user", "group", "directory"])
def test_what_needs_root_is_refused_first_without_it(unprivileged, entry):
    root, run = unprivileged
    (root / "srv").mkdir()
    before = snapshot(root)
    result = run(files=[entry])
    assert (result.returncode, result.codes) == (1, ["PathNotWritable"])
    assert snapshot(root) == before


def test_a_long_record_that_differs_in_one_late_byte_is_put_right(agent, tree):
    files = [file("/etc/long", "x" * 200_000), {"path": "/etc/short", "contents": {"source": "data:,a"}}]
    record = tree / RECORDS / "currentconfig"
    apply(agent, files=files)
    right = record.read_text()
    assert right.index("data:,a") > 200_000

    record.write_text(right.replace("data:,a", "data:,b"))
    apply(agent, files=files)
    assert record.read_text() == right


def test_a_current_config_with_the_right_bytes_is_still_closed_again(agent, tree):
    files = [file("/etc/a", "secret")]
    record = tree / "etc/machine-config-daemon/currentconfig"
    apply(agent, files=files)
    record.chmod(0o644)
    apply(agent, files=files)
    assert record.stat().st_mode & 0o777 == 0o600
