"""Names that try to leave their place or forge a line, and a user who plants things in their home."""

import hashlib
import json
import os
import re
from pathlib import Path

import pytest

from beds.agent import file, machine_config, snapshot, write_files, write_manifests
from beds.plain import KEYS, RECORDS, STATE, apply, is_within, plan, service, source_of
from beds.tracer import apply_stepwise

CORE = 1000
FORGERY = "x\nDone: forged\x1b[2J\x9b1m\u202e"
ESCAPE = "../../../../outside"

NAMES = {
    "path": lambda name: {"files": [file(f"/etc/{name}", "x")]},
    "directory": lambda name: {"directories": [{"path": f"/etc/{name}"}]},
    "link-target": lambda name: {"links": [{"path": "/etc/l", "target": name}],
                                 "files": [file("/etc/l/a", "x")]},
    "hard-link-target": lambda name: {"links": [{"path": "/etc/l", "target": f"{name}/a", "hard": True}]},
    "owner": lambda name: {"files": [file("/etc/a", "x", user={"name": name})]},
    "unit": lambda name: {"units": [{"name": f"{name}.service", "contents": service()}]},
    "drop-in": lambda name: {"units": [{"name": "a.service",
                                        "dropins": [{"name": f"{name}.conf", "contents": "#"}]}]},
    "install-section": lambda name: {"units": [{"name": "a@.service", "enabled": True, "contents": service(
        "".join(f"{key}={name.replace(chr(10), ' ')}.service\n"
                for key in ("WantedBy", "Alias", "Also", "DefaultInstance")))}]},
    "user": lambda name: {"users": [{"name": name, "passwordHash": "*", "sshAuthorizedKeys": ["a"]}]},
    "key": lambda name: {"users": [{"name": "core", "sshAuthorizedKeys": [name]}]},
    "hash": lambda name: {"users": [{"name": "core", "passwordHash": name}]},
    "kernel-argument": lambda name: {"kernelArguments": [f'a="{name}"']},
    "kernel-type": lambda name: {"kernelType": name},
    "extension": lambda name: {"extensions": [name]},
    "image": lambda name: {"osImageURL": name},
    "unknown-key": lambda name: {name: 1},
    "config": lambda name: {"name": f"rendered-{name}"},
    "role": lambda name: {"role": name},
}


def check_lines(text):
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]|^Done: forged", text, re.MULTILINE), text


@pytest.mark.parametrize("name", [FORGERY, ESCAPE], ids=["forgery", "escape"])
@pytest.mark.parametrize("case", NAMES)
def test_name_forges_no_line_and_stays_in_the_root(agent, tree, tmp_path, case, name):
    write_files(tmp_path, {"outside/a": "not the host's"})
    source = source_of(agent, machine_config(**{"name": "a", **NAMES[case](name)}))
    outside = snapshot(tmp_path / "outside"), sorted(tmp_path.iterdir())

    check_lines(agent.run("--once", "--apply", "--diff", "--os-backend", "none", "--from", source,
                          expect=None).output)
    check_lines(agent.run("status", expect=None).output)

    assert (snapshot(tmp_path / "outside"), sorted(tmp_path.iterdir())) == outside
    assert (tmp_path / "outside/a").stat().st_nlink == 1
    assert [line.count(":") for line in (tree / "etc/shadow").read_text().splitlines()] == [8, 8]


@pytest.mark.parametrize("case", ["path", "link-target", "user", "hash", "kernel-argument", "config"])
def test_control_characters_are_refused(agent, case):
    source = source_of(agent, machine_config(**{"name": "a", **NAMES[case]("a\x1bb")}))
    assert set(agent.plan(source, "--os-backend", "none", expect=1).codes) == {"InvalidConfig"}


@pytest.mark.parametrize("text", ["{", json.dumps({"ignition": {"version": "3.4.0"}}), "kind: Other\n"])
def test_name_of_a_manifest_forges_no_line_in_the_services_log(agent, manifests, text):
    (manifests / f"{FORGERY}.yaml").write_text(text)
    check_lines(agent.run("--once", "--from", manifests, expect=1).output)
    with agent.service("--from", manifests) as daemon:
        daemon.wait_for(lambda: "Degraded" in daemon.log(), "the refusal")
    assert "forged" in daemon.log()
    check_lines(daemon.log())


def test_names_on_the_host_forge_no_line(agent, tree):
    (tree / "etc/l").symlink_to(FORGERY)
    for parts, status in ({"files": [file("/etc/l/a", "x")]},
                          1), ({"links": [{"path": "/etc/l", "target": "a"}]}, 0):
        source = source_of(agent, machine_config("a", **parts))
        check_lines(agent.run("--once", "--diff", "--from", source, expect=status).output)


def test_damaged_ledger_leads_nowhere(agent, tree, tmp_path):
    write_files(tmp_path, {"outside": "not the host's"})
    apply(agent, files=[file("/etc/a", "x")])
    ledger = tree / RECORDS / "mcagent-ledger.json"
    ledger.write_text(ledger.read_text().replace('"/etc/a"', '"/../outside"'))
    assert plan(agent, "--apply", expect=1).codes == ["StateUnreadable"]
    assert (tmp_path / "outside").exists()


@pytest.fixture
def home(tree):
    """With a directory of root's in it, which its user can rename but not enter."""
    write_files(tree, {"home/core/roots/secret": "root's", f"root/{KEYS}": "ssh-rsa ROOT\n"})
    (tree / "home/core/roots").chmod(0o700)
    return tree / "home/core"


def roots_own(tree):
    """All that the user must not get at, wherever their home has it by now."""
    outside = {name: entry for top in ("etc", "root") for name, entry in snapshot(tree / top).items()
               if not is_within(f"{top}/{name}", RECORDS)}
    guard = next(tree.glob("home/core/**/secret")).parent.stat()
    return outside, guard.st_uid, guard.st_mode


def keys(key):
    return {"users": [{"name": "core", "sshAuthorizedKeys": [key]}]}


def temporary(path):
    return path.with_name(".mcagent-" + hashlib.sha256(path.name.encode()).hexdigest()[:20])


def vacate(path):
    if os.path.lexists(path):
        path.rename(path.with_name(f"old-{os.urandom(4).hex()}"))
    return path


def plant_symlink(target):
    def plant(path, tree):
        vacate(path).symlink_to(tree / target)
        os.lchown(path, CORE, CORE)
    return plant


def plant_full_directory(path, tree):
    write_files(vacate(path), {"mine": ""})
    os.chown(path, CORE, CORE)


def plant_huge_file(path, tree):
    vacate(path).touch()
    os.truncate(path, 1 << 40)


PLANTS = {
    "symlink-to-a-directory": plant_symlink("root/.ssh"),
    "symlink-to-a-file": plant_symlink("etc/shadow"),
    "hard-link": lambda path, tree: os.link(tree / "etc/shadow", vacate(path)),
    "fifo": lambda path, tree: os.mkfifo(vacate(path)),
    "roots-directory": lambda path, tree: (tree / "home/core/roots").rename(vacate(path)),
    "full-directory": plant_full_directory,
    "huge-file": plant_huge_file,
}

# After which call the user acts, and on which name in their home.
MOMENTS = {
    "planned-directory": (r'renameat.*"journal"', lambda home: home / ".ssh"),
    "planned-file": (r'renameat.*"journal"', lambda home: home / "file"),
    "planned-temporary": (r'renameat.*"journal"', lambda home: temporary(home / "file")),
    "new-directory": (r"mkdirat.*" + temporary(Path(".ssh")).name,
                      lambda home: temporary(home / ".ssh")),
    "new-symlink": (r"symlinkat", lambda home: temporary(home / "link")),
}


@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.parametrize("moment", MOMENTS)
def test_users_swap_during_the_commit_gains_nothing_and_strands_nothing(agent, tree, home, moment, plant):
    write_files(home, {"file": "old"})
    owner = {"user": {"id": CORE}}
    source = source_of(agent, machine_config(
        "a", files=[file("/home/core/file", "new", **owner)],
        links=[{"path": "/home/core/link", "target": "file", **owner}], **keys("ssh-rsa A")))
    before = roots_own(tree)
    call, place = MOMENTS[moment]
    pending = [PLANTS[plant]]

    def act(line):
        if pending and re.match(call, line):
            pending.pop()(place(home), tree)

    result = apply_stepwise(agent, source, "renameat,renameat2,mkdirat,symlinkat", act)

    assert not pending and result.returncode in (0, 1)
    assert result.json["phase"] == "idle", result.stdout
    assert roots_own(tree) == before


def test_secret_that_is_swapped_in_while_a_file_is_read_keeps_its_owner(agent, tree, home):
    write_files(home, {"file": "mine"})
    os.chown(home / "file", CORE, CORE)
    source = source_of(agent, machine_config("a", files=[file("/home/core/file", "new")]))

    def act(line):
        """Each look finds the user's own file, and each open after it the secret."""
        if re.match(r'\w*stat\w*\(\d+, "file"', line) and not (tree / STATE / "journal").exists():
            os.link(tree / "etc/shadow", vacate(home / "file"))
        elif '"file"' in line and not (tree / STATE / "journal").exists():
            write_files(vacate(home / "file").parent, {"file": "mine"})
            os.chown(home / "file", CORE, CORE)

    apply_stepwise(agent, source, "newfstatat,openat", act)
    copies = [entry for entry in snapshot(tree / RECORDS).values() if entry[3].startswith(b"root:")]
    assert [entry[:3] for entry in copies] == [("-rw-------", 0, 0)]


@pytest.mark.parametrize("parts, plant", [
    ({"files": [{"path": "/home/core/x", "user": {"id": CORE}}]}, "hard-link"),
    ({"files": [{"path": "/home/core/x", "mode": 0o644}]}, "hard-link"),
    ({"directories": [{"path": "/home/core/x", "user": {"id": CORE}}]}, "roots-directory"),
])
def test_entry_does_not_open_up_a_secret_that_the_user_put_in_its_place(agent, tree, home, parts, plant):
    PLANTS[plant](home / "x", tree)
    before = snapshot(tree)
    assert plan(agent, "--apply", expect=1, **parts).codes == ["PathConflict"]
    assert snapshot(tree) == before


def test_hard_link_in_place_of_the_key_file_is_replaced_and_not_shown(agent, tree, home):
    (home / KEYS).parent.mkdir(parents=True)
    PLANTS["hard-link"](home / KEYS, tree)
    before = roots_own(tree)
    assert "19000" not in plan(agent, "--apply", "--diff", **keys("ssh-rsa A")).output
    assert (home / KEYS).read_text() == "ssh-rsa A\n" and roots_own(tree) == before


@pytest.mark.parametrize("plant", ["fifo", "huge-file"])
def test_key_file_that_cannot_be_read_is_refused_without_a_wait(agent, tree, home, plant):
    (home / KEYS).parent.mkdir(parents=True)
    PLANTS[plant](home / KEYS, tree)
    assert plan(agent, "--apply", expect=1, **keys("ssh-rsa A")).codes == ["PathConflict"]


@pytest.mark.parametrize("plant", ["symlink-to-a-directory", "full-directory", "fifo", "huge-file"])
@pytest.mark.parametrize("name", [".ssh", KEYS])
def test_user_cannot_block_the_way_back(agent, tree, home, tmp_path, name, plant):
    old = write_manifests(tmp_path / "old.yaml",
                          machine_config("a", files=[file("/etc/a", "old")], **keys("OLD")))
    agent.apply(old)
    before = roots_own(tree)
    plan(agent, "--apply", "--no-reboot", files=[file("/etc/a", "new")], **keys("NEW"))

    PLANTS[plant](home / name, tree)
    result = agent.apply(old, expect=None)

    assert result.json["phase"] == "idle" and roots_own(tree) == before
