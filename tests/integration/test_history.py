"""Whatever configs came before, a host is as the last one alone would leave it. Each test is named after its
seed; MCAGENT_SOAK=1 tries many more."""

import json
import os
import random
import shutil

import pytest

from beds.agent import Agent, file, machine_config, make_tree, write_files
from beds.plain import KEYS, UNITS, service, visible
from beds.soak import SOAK

SEEDS = range(1000) if SOAK else [*range(15), 51]  # 3, 14 and 51 each found a fault
STEPS = 6
PATHS = ["/etc/a", "/etc/b", "/etc/empty", "/etc/dir", "/etc/dir/x", "/etc/n", "/etc/n/m", "/etc/n/m/x",
         "/etc/a/x",
         "/etc/b/x", "/opt", "/opt/x", "/var/opt/x", "/opt/keep", "/home/core/.ssh", f"/home/core/{KEYS}",
         f"/{UNITS}/new.service", f"/{UNITS}/new.service.d", f"/{UNITS}/extra.target.requires", "/etc/group"]
TARGETS = ["/etc/dir/keep", "/etc/dir", "/etc/a", "n", "/var/opt", "/dev/null", "nowhere"]


def lived_in_tree(root):
    write_files(make_tree(root), {
        "etc/a": "original", "etc/dir/keep": "keep", f"{UNITS}/local.service": service(),
        f"{UNITS}/shipped.service.d/10.conf": "[Unit]\n", "var/opt/keep": "keep", f"root/{KEYS}": "own\n",
        "usr/lib/systemd/system/getty@.service": service("WantedBy=getty.target\nDefaultInstance=tty1"),
        "usr/lib/systemd/system/shipped.service": service("WantedBy=multi-user.target\nAlias=other.service")})
    (root / "etc/a").chmod(0o640)
    os.chown(root / "etc/a", 7, 8)
    (root / "etc/empty").mkdir(0o711)
    (root / "etc/b").symlink_to("a")
    (root / "opt").symlink_to("var/opt")
    (root / UNITS / "masked.service").symlink_to("/dev/null")
    (root / UNITS / "multi-user.target.wants").mkdir()
    (root / UNITS / "multi-user.target.wants/local.service").symlink_to(f"/{UNITS}/local.service")
    return Agent(root)


def some(rng, **choices):
    return {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.5}


def random_storage(rng):
    parts = {"files": [], "directories": [], "links": []}
    for path in rng.sample(PATHS, rng.randrange(6)):
        owner = some(rng, user=[{"name": "core"}, {"id": 7}], group=[{"id": 8}]) if rng.random() < 0.4 else {}
        kind = rng.choice(["file", "file", "bare", "directory", "directory", "link", "link", "hard"])
        if kind == "directory":
            parts["directories"].append({"path": path, **some(rng, mode=[0o750, 0o1777]), **owner})
        elif kind == "file":
            parts["files"].append(file(path, rng.choice(["one", "original", "keep"]), **owner))
        elif kind == "bare":
            parts["files"].append({"path": path, **some(rng, mode=[0o600]), **owner})
        elif kind == "link":
            parts["links"].append({"path": path, "target": rng.choice(TARGETS), **owner})
        else:
            parts["links"].append({"path": path, "target": rng.choice(["/etc/dir/keep", "/etc/a"]),
                                   "hard": True})
    return parts


def random_config(rng):
    texts = [service(), service("RequiredBy=extra.target"), service("Also=shipped.service")]
    dropins = [[{"name": "10.conf", "contents": text}]
               for text in ("", "# one\n", "[Install]\nWantedBy=b.target\n")]
    units = [{"name": f"{name}.service",
              **some(rng, contents=texts, enabled=[True, False], mask=[True, False], dropins=dropins)}
             for name in ("local", "shipped", "masked", "new", "getty@", "getty@tty2") if rng.random() < 0.3]
    users = [{"name": name,
              **some(rng, sshAuthorizedKeys=[[], ["a"], ["b", "a"]], passwordHash=["$6$a", "$6$b"])}
             for name in ("core", "root") if rng.random() < 0.5]
    return {**random_storage(rng), "units": units, "users": users}


def view(root):
    """What can be seen, each with all the names that it has."""
    names = visible(root)
    files = {}
    for name in sorted(names):
        files.setdefault((root / name).lstat().st_ino, []).append(name)
    return {name: (*entry, files[(root / name).lstat().st_ino]) for name, entry in names.items()}


def attempt(agent, config):
    """The problem codes; none if it applied."""
    result = agent.run("--once", "--apply", "--json", "--from", "-", expect=None,
                       stdin=json.dumps(machine_config("50-test", **config)))
    assert "drifted" not in result.stdout
    assert not {"CommitFailed", "VerificationFailed", "HostError"} & set(result.codes), result.stdout
    return result.codes


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_history_leaves_no_trace(tmp_path, seed):
    rng = random.Random(seed)
    veteran = lived_in_tree(tmp_path / "veteran")
    first = last = view(veteran.root)

    for step in range(STEPS):
        config = random_config(rng)
        print(f"seed {seed}, step {step}: {config}")
        novice = lived_in_tree(tmp_path / "novice")
        refusal = attempt(novice, config)
        assert attempt(veteran, config) == refusal
        last = last if refusal else view(novice.root)
        assert view(veteran.root) == last
        shutil.rmtree(novice.root)

    assert attempt(veteran, {}) == []
    assert view(veteran.root) == first
    shutil.rmtree(veteran.root)
