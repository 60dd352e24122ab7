"""The agent is killed, or its disk fails, at each system call by which an update changes the disk.

Each time the host is wholly old or wholly new after the boot step, and the next pass finishes. The larger
updates are sampled unless MCAGENT_SOAK=1. `pytest -rP` shows the counts.
"""

import functools
import json
import os
import re
import subprocess
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import pytest

from beds.agent import (binary, check_sanitizers, environment, file, machine_config, make_tree, write_files,
                        write_manifests)
from beds.images import push_tiny_stream
from beds.intercept import KILLED, interceptor_fixture, sanitized  # noqa: F401
from beds.parts import missing, need
from beds.process import run
from beds.registry import Registry
from beds.soak import SOAK
from beds.sweep import FAULTS, GRUB_ENVIRONMENT, Bench, NotReached, differences, fast_directory, spread
from beds.sysroot import make_sysroot

pytestmark = [pytest.mark.slow, pytest.mark.plain]

UNIT = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"
BOOT = ("--step=boot",)

# How many of an update's calls get a kill, and how many get each of the four other faults. "first" is a
# host's first config. What goes back fails its verification on the tree, and a health check on ostree.
SAMPLES = {
    "first": (100, 40),
    "tree": (160, 60),
    "tree-back": (100, 30),
    "sysroot": (160, 30),
    "sysroot-back": (40, 10),
}
# After how many kills of an update each kind of recovery is killed too, and at how many of its calls.
SECOND_KILLS = (3, 5)
SECOND_KILLS_IN_A_SOAK = (12, 40)
SAMPLE_UNDER_SANITIZERS = 2
# The share of the points that must come. A few of a pull's calls depend on its speed.
REACHED = 0.9
CASES = [(name, fault) for name in SAMPLES for fault in FAULTS]


def config(age, **spec):
    """Between the two, files change, come, go and replace the admin's, and paths change their type."""
    own = {
        "old": {"files": [file("/etc/dropped", "old\n"), file("/etc/given-back", "old\n"),
                          file("/var/srv/t/x", "below\n")],
                "units": [{"name": "retired.service", "contents": UNIT, "enabled": True}]},
        "new": {"files": [file("/etc/taken", "new\n"), file("/var/srv/t", "in its place\n"),
                          file("/var/srv/deep/er", "new\n", mode=0o600, user={"name": "core"})],
                "links": [{"path": "/etc/soft", "target": "kept"},
                          {"path": "/etc/hard", "target": "/etc/kept", "hard": True}],
                "units": [{"name": "job.service", "contents": UNIT, "enabled": True}]},
    }[age]
    own["files"] += [file("/etc/kept", f"{age}\n"), file("/var/srv/kept", f"{age}\n")]
    user = {"name": "core", "sshAuthorizedKeys": [f"ssh-ed25519 {age}"], "passwordHash": f"$6${age}"}
    return machine_config("50-host", users=[user], **own, **spec)


@dataclass
class Update:
    """A pass that takes the host from the saved state "start" to `goal`."""
    bench: Bench
    apply: tuple
    goes_back: bool
    start: dict
    goal: dict
    records: dict
    calls: list

    def check_whole(self):
        # The state directory is made under a temporary name. That has to be gone after the next pass.
        found = {path: value for path, value in self.bench.view().items()
                 if not path.startswith("var/lib/.mcagent-")}
        assert found in (self.start, self.goal), (
            f"a mixture: has left the start in {differences(found, self.start)}, "
            f"and lacks of the goal {differences(found, self.goal)}")
        return found == self.goal

    def check_boot(self):
        self.bench.agent.run(*BOOT)
        return self.check_whole()

    def check_next_pass(self):
        result = self.bench.agent.run(*self.apply, expect=int(self.goes_back))
        if self.goes_back:
            assert {"VerificationFailed", "HealthCheckFailed", "TargetHeld"} & set(result.codes)
        assert result.json["state"] == ("Degraded" if self.goes_back else "Done")
        assert result.json["phase"] == "idle"
        assert differences(self.bench.view(), self.goal) == []
        assert differences(self.bench.records(), self.records) == []


def prepare(name, directory, interceptor, registry):
    """Runs the update once undisturbed, to learn its calls and its goal."""
    spec = {}
    if name.startswith("sysroot"):
        need("ostree")
        sysroot = make_sysroot(directory / "root", registry.host)
        sysroot.ostree("config", "unset", "core.fsync")
        (sysroot.var / "lib").mkdir(exist_ok=True)
        write_files(sysroot.path, {GRUB_ENVIRONMENT: "# GRUB Environment Block\n".ljust(1024, "#")})
        bench, etc = Bench(interceptor, sysroot.path, sysroot), lambda: sysroot.etc
        spec = {"kernelArguments": ["psi=1"], "extensions": ["usbguard"],
                **push_tiny_stream(registry, "1", ["usbguard"]).spec}
    else:
        bench, etc = Bench(interceptor, make_tree(directory / "root")), lambda: directory / "root/etc"

    write_files(etc(), {"taken": "the admin's\n", "given-back": "the admin's\n"})
    with suppress(OSError):  # tmpfs has these from Linux 6.6 on.
        os.setxattr(etc() / "taken", "user.note", b"the admin's")
    if name == "sysroot-back":
        write_files(etc(), {"mcagent/health.d/check": '#!/bin/sh\ntest ! -L "$MCAGENT_ROOT/etc/soft"\n'})
        (etc() / "mcagent/health.d/check").chmod(0o755)
    if name != "first":
        bench.agent.apply(write_manifests(directory / "old.yaml", config("old")))
    old = bench.view()
    new = write_manifests(directory / "new.yaml", config("new", **spec))

    goes_back = name.endswith("-back")
    if goes_back:
        bench.agent.apply(new, "--no-reboot")
        if bench.sysroot:
            bench.agent.run(*BOOT)
        else:
            (etc() / "taken").write_text("spoilt at boot\n")
    bench.save("start")
    bench.restore("start")  # A copy lacks the immutable flags, and so takes fewer calls.
    start = bench.view()
    apply = ("--once", "--apply", "--json", "--from", new)
    calls = bench.trace(*apply)
    update = Update(bench, apply, goes_back, start, bench.view(), bench.records(), calls)
    assert (update.goal == old) == goes_back and update.goal != start
    update.check_next_pass()
    return update


@pytest.fixture(scope="module")
def updates(tmp_path_factory, interceptor):
    """Call it with a name of SAMPLES."""
    scratch = tmp_path_factory.mktemp("sweep")
    need("docker-registry")
    with fast_directory(scratch) as directory, Registry(scratch / "registry") as registry:
        @functools.cache
        def get(name):
            (directory / name).mkdir()
            return prepare(name, directory / name, interceptor, registry)
        yield get


def choose(points, count):
    if sanitized():
        return spread(points, min(count, SAMPLE_UNDER_SANITIZERS))
    return list(points) if SOAK else spread(points, count)


def try_each(trials, trial):
    """Goes on after a failure, since the range that fails says most about the cause.

    Returns the results of the trials whose call came."""
    results, failures = [], []
    for label, *arguments in trials:
        try:
            results.append(trial(*arguments))
        except NotReached:
            continue
        except (AssertionError, OSError) as error:
            failures.append(f"{label}: {error}")
    assert not failures, f"{len(failures)} of {len(trials)} trials failed:\n" + "\n".join(failures)
    return results


def test_the_samples_add_up():
    kills = sum(SAMPLES[name][0] for name, fault in CASES if fault == "kill")
    faults = sum(SAMPLES[name][1] for name, fault in CASES if fault != "kill")
    print(f"{kills} kills and {faults} faults")
    assert kills * REACHED >= 500 and faults * REACHED >= 500


@pytest.mark.parametrize("name, fault", CASES)
def test_the_host_is_whole_after_the_boot_and_the_next_pass_finishes(updates, name, fault):
    update = updates(name)
    bench = update.bench

    def trial(point):
        bench.restore("start")
        result = bench.interrupt(update.calls, point, FAULTS[fault], *update.apply)
        # libostree logs a critical if it cannot open its lock, and the tests make those fatal.
        died = fault == "kill" or (update.calls[point].endswith("repo/.lock") and result.returncode > 1)
        assert (result.returncode == KILLED) if fault == "kill" else (died or result.returncode in (0, 1)), (
            result.output)
        if result.returncode == 0:
            assert not update.goes_back and bench.view() == update.goal, "exit status 0 was a lie"
            assert bench.agent.status()["state"] == "Done"
        elif not died:
            assert result.codes, "it failed without saying why"
        if fault in ("ENOSPC", "EIO") and not bench.sysroot and not update.goes_back:
            update.check_whole()
        arrived = update.check_boot()
        update.check_next_pass()
        return arrived

    points = choose(range(len(update.calls)), SAMPLES[name][fault != "kill"])
    outcomes = Counter(try_each([(f"{point} {update.calls[point]}", point) for point in points], trial))
    print(f"{name}, {fault}: {outcomes.total()} of {len(update.calls)} calls; "
          f"the boot found {outcomes[False]} at the start and {outcomes[True]} at the goal")
    assert outcomes.total() >= len(points) * REACHED or sanitized()
    assert len(outcomes) == 2 or fault != "kill" or sanitized()


@pytest.mark.parametrize("recovery", ["boot", "pass"])
@pytest.mark.parametrize("name", ["tree", "tree-back", "sysroot", "sysroot-back"])
def test_a_second_kill_during_the_recovery_does_no_harm(updates, name, recovery):
    """The recovery is the boot step, or after a crash of the agent alone its next pass."""
    update = updates(name)
    bench = update.bench
    recover = BOOT if recovery == "boot" else update.apply
    firsts, seconds = (1, 2) if sanitized() else SECOND_KILLS_IN_A_SOAK if SOAK else SECOND_KILLS

    def trial(calls, point):
        bench.restore("killed")
        assert bench.interrupt(calls, point, FAULTS["kill"], *recover).returncode == KILLED
        update.check_boot()
        update.check_next_pass()

    # Among the changes of managed paths, a kill leaves most to recover from.
    managed = [point for point, call in enumerate(update.calls) if re.search("/var/srv/|/etc/.mcagent", call)]
    count = 0
    for first in spread(managed, firsts):
        bench.restore("start")
        bench.interrupt(update.calls, first, FAULTS["kill"], *update.apply)
        bench.save("killed")
        calls = bench.trace(*recover)
        update.check_whole()
        update.check_next_pass()
        points = spread(range(len(calls)), min(seconds, len(calls)))
        count += len(try_each([(f"{first} {update.calls[first]}, then {point} {calls[point]}", calls, point)
                               for point in points], trial))
    print(f"{name}, second kill in the {recovery}: {count} pairs")
    assert count >= firsts


READ_ONLY = re.compile(r"(new|l|f)*stat(x|at|fs)?|f?access(at2?)?|readlink(at)?|p?read(64)?|getdents64|"
                       r"[lf]?(get|list)xattr|fcntl|flock|dup[23]?|fadvise64|execve|f?chdir|getcwd|epoll_ctl|"
                       r"lseek|close")


def changes_the_disk(call, arguments):
    """By exclusion, so that a call which nobody thought of counts."""
    if call.startswith("open"):
        return bool(re.search("O_CREAT|O_TRUNC|O_TMPFILE", arguments))
    if call == "mmap":
        return "MAP_SHARED" in arguments and "PROT_WRITE" in arguments
    return not READ_ONLY.fullmatch(call) and not (call == "ioctl" and "_GET" in arguments)


@pytest.mark.parametrize("name", SAMPLES)
def test_strace_sees_no_change_to_the_disk_that_the_sweep_misses(updates, name, tmp_path):
    need("strace")
    if sanitized():
        pytest.skip("LeakSanitizer cannot run under strace")
    update = updates(name)
    update.bench.restore("start")
    root = str(update.bench.agent.root)
    subprocess.run(["strace", "-ff", "-y", "-s0", "-o", tmp_path / "trace",
                    *update.bench.agent.command(*update.apply)], capture_output=True, env=environment())

    lines = [line for path in tmp_path.glob("trace.*") for line in path.read_text().splitlines()]
    seen = Counter(call for call, _, rest in (line.partition("(") for line in lines)
                   if (root in rest or '"/proc/self/fd/' in rest) and changes_the_disk(call, rest))
    assert seen == Counter(call.split()[0] for call in update.calls if root in call)
    print(f"{name}: {dict(seen)}")


@pytest.mark.parametrize("trouble, cause", [
    ("cat /dev/zero >$root/filler || true", "room|space"),
    ("mount -o remount,ro $root", "[Rr]ead-only"),
], ids=["full", "read-only"])
def test_status_answers_and_an_update_is_refused_on_a_disk_that_is(agent, tree, tmp_path, trouble, cause):
    if subprocess.run(["unshare", "--mount", "true"]).returncode != 0:
        missing("mount namespaces are not allowed here")
    current = agent.apply(write_manifests(tmp_path / "old.yaml", config("old"))).json["current"]
    new = write_manifests(tmp_path / "new.yaml", config("new"))
    run("cp", "-a", tree, tmp_path / "before")

    output = subprocess.run(["unshare", "--mount", "sh", "-ec", f"""
        root={tree}
        mount -t tmpfs -o size=1m tmpfs $root
        cp -a {tmp_path}/before/. $root
        {trouble}
        {binary()} status --json --root $root >{tmp_path}/first.json
        if {binary()} --once --apply --json --from {new} --root $root >{tmp_path}/update.json; then exit 1; fi
        {binary()} status --json --root $root >{tmp_path}/second.json
        diff -r --no-dereference -x filler -x mcagent {tmp_path}/before $root
    """], capture_output=True, text=True, env=environment())
    check_sanitizers(output.stderr)
    assert output.returncode == 0, output.stdout + output.stderr

    first, update, second = (json.loads((tmp_path / f"{name}.json").read_text())
                             for name in ("first", "update", "second"))
    assert first["state"] == "Done" and first["current"] == second["current"] == current
    assert re.search(cause, update["problems"][0]["message"])
