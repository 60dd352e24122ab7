"""The service, while things happen at the worst moment, servers fall silent and the clock jumps."""

import ctypes
import json
import math
import os
import random
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from beds.agent import Agent, file, machine_config, snapshot, write_files, write_manifests
from beds.clock import Clock
from beds.images import layer, os_tree, push_image
from beds.intercept import PROCEED, interceptor_fixture  # noqa: F401
from beds.parts import missing
from beds.process import wait_for
from beds.relay import Relay

pytestmark = pytest.mark.slow

PHASES = ["prepare", "wait", "drain", "commit", "activate", "verify", "revert"]
MIB = 1 << 20
HOUR_SECONDS = 3600
DAY_SECONDS = 24 * HOUR_SECONDS
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207


def generation(name):
    return machine_config("50-host", files=[file("/etc/generation", name), file("/var/generation", name)],
                          kernelArguments=[f"generation={name}"])


class Update:
    """From the generation "old" to "new", on a sysroot. To reach the phase revert, "new" is spoilt."""

    def __init__(self, sysroot, manifests, interceptor, phase):
        self.sysroot, self.interceptor, self.phase = sysroot, interceptor, phase
        self.agent = Agent(sysroot.path)
        self.source = manifests / "host.yaml"
        write_files(sysroot.etc, {"mcagent/mcagent.conf": "quiet-period-ms=50\n"})
        self.agent.apply(write_manifests(self.source, generation("old")))
        write_manifests(self.source, generation("new"))
        if phase == "wait":
            self.agent.run("pause")

    def generations(self):
        return {(self.sysroot.etc / "generation").read_text(), (self.sysroot.var / "generation").read_text(),
                self.sysroot.kernel_arguments.rpartition("generation=")[2]}

    def stored(self):
        return json.loads((self.sysroot.var / "lib/mcagent/state.json").read_text())

    def serve(self, event, until=None):
        """Runs the service. Its worker stands still in the phase while `event` is called."""
        happened = []

        def judge(_):
            phase = self.stored()["phase"]
            if self.phase == "revert" and phase == "verify" and not happened:
                (self.sysroot.etc / "generation").write_text("spoilt")
            if self.phase == phase and not happened:
                happened.append(event())
                (self.sysroot.var / "lib/mcagent/paused").unlink(missing_ok=True)
            return PROCEED

        with ThreadPoolExecutor() as pool:
            service = pool.submit(self.interceptor.run, self.agent.command("--from", self.source), judge)
            try:
                wait_for(lambda: service.done() or (happened and (until is None or until())), "the outcome")
            finally:
                if until is not None or not happened:
                    self.interceptor.terminate()
        assert happened and service.result().returncode == 0, service.result().output

    def has_ended_on(self, name):
        return self.stored()["phase"] == "idle" and self.generations() == {name}


@pytest.fixture(params=PHASES)
def update(request, sysroot, manifests, interceptor):
    return Update(sysroot, manifests, interceptor, request.param)


def test_a_newer_config_and_a_second_agent_arrive_in_the_phase(update):
    def event():
        write_manifests(update.source, generation("newer"))
        before = snapshot(update.sysroot.path)
        assert update.agent.apply(update.source, expect=1).codes == ["Busy"]
        assert "[Busy]" in update.agent.run("--from", update.source, expect=1).stderr
        assert snapshot(update.sysroot.path) == before

    update.serve(event, until=lambda: update.has_ended_on("newer"))
    assert update.agent.status()["state"] == "Done"
    assert update.agent.plan(update.source).json["changes"] == []


def test_sigterm_arrives_in_the_phase(update):
    update.serve(update.interceptor.terminate)
    assert update.generations() in ({"old"}, {"new"})
    assert update.phase == "revert" or update.agent.status()["problems"] == []

    state, name = ("Degraded", "old") if update.phase == "revert" else ("Done", "new")
    with update.agent.service("--from", update.source) as service:
        service.wait_for(lambda: f"{state}: " in service.log() and update.has_ended_on(name), "the end")
    assert update.agent.status()["state"] == state


def test_of_agents_that_start_together_on_a_new_host_each_finishes_or_stands_back(agent, tree, tmp_path):
    def apply(name):
        config = machine_config("50-host", files=[file(f"/etc/{path}", name) for path in "ab"])
        return agent.apply(write_manifests(tmp_path / f"{name}.yaml", config), expect=None)

    with ThreadPoolExecutor(4) as pool:
        results = dict(zip("wxyz", pool.map(apply, "wxyz")))
    assert all(result.codes == ["Busy"] * result.returncode for result in results.values())
    last = (tree / "etc/a").read_text()
    assert (tree / "etc/b").read_text() == last and results[last].returncode == 0
    assert agent.status()["state"] == "Done"


@contextmanager
def main_thread_stopped(pid):
    """As if the loop hung. The other threads go on."""
    ptrace = ctypes.CDLL(None).ptrace
    if ptrace(PTRACE_SEIZE, pid, None, None) != 0:
        missing("ptrace is not allowed")
    assert ptrace(PTRACE_INTERRUPT, pid, None, None) == 0
    _, status = os.waitpid(pid, 0)
    try:
        yield
    finally:
        # If a signal stopped it first, that still has to be delivered.
        pending = 0 if status >> 16 else os.WSTOPSIG(status)
        assert ptrace(PTRACE_DETACH, pid, None, ctypes.c_long(pending)) == 0


def test_the_watchdog_is_fed_only_while_the_loop_runs(agent, manifests):
    def feeds(manager, silence):
        manager.settimeout(silence)
        with suppress(TimeoutError, BlockingIOError):
            while True:
                if manager.recv(4096) == b"WATCHDOG=1":
                    yield True

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")
        env = {"NOTIFY_SOCKET": "@" + manager.getsockname()[1:].decode(), "WATCHDOG_USEC": "100000"}
        with agent.service("--from", manifests, env=env) as service, manager:
            assert any(feeds(manager, 60))
            with main_thread_stopped(service.process.pid):
                list(feeds(manager, 0))
                assert not any(feeds(manager, 1))
            assert any(feeds(manager, 60))


def is_between_passes(service):
    """Its worker is gone, and no thread is still busy with that. The main thread is the last to learn."""
    pid = service.process.pid
    with suppress(FileNotFoundError, ProcessLookupError):
        threads = sorted(Path(f"/proc/{pid}/task").iterdir(), key=lambda thread: thread.name == str(pid))
        return not (threads[-1] / "children").read_text() and all(
            "State:\tS" in (thread / "status").read_text() for thread in threads)
    return False


@pytest.mark.parametrize("monotonic, state", [(False, "Done"), (True, "Degraded")], ids=["jumps", "passes"])
def test_the_time_for_a_drain_is_not_up_when_the_wall_clock_only_jumps(host, tmp_path, monotonic, state):
    """The second case is the control: two hours that really pass do end the wait."""
    clock = Clock(tmp_path / "clock", monotonic)
    host.controller.automatic = ("uncordon",)
    with host.service(env=clock.env) as service:
        name = host.create_config("new")
        host.controller.set_desired(name)
        host.controller.wait_for_request(f"drain-{name}")
        service.wait_for(lambda: f"desiredDrain=drain-{name}" in service.log(), "the answer to its patch")
        service.wait_for(lambda: is_between_passes(service), "the drain's time began")
        clock.shift(2 * HOUR_SECONDS)
        host.controller.annotate(unrelated="wakes the loop")
        if not monotonic:
            host.controller.answer(f"drain-{name}")
        host.controller.wait_for_state(state)
    assert host.controller.values("state")[:2] == ["Working", state]


def test_a_retry_is_not_put_off_when_the_wall_clock_jumps_back(agent, tree, manifests, tmp_path):
    (tree / "etc/motd").mkdir()
    write_manifests(manifests / "motd.yaml", machine_config("50-motd", files=[file("/etc/motd", "")]))
    clock = Clock(tmp_path / "clock")
    with agent.service("--from", manifests, env=clock.env) as service:
        service.wait_for(lambda: "PathConflict" in service.log(), "the refusal")
        clock.shift(-3650 * DAY_SECONDS)
        (tree / "etc/motd").rmdir()
        service.wait_for(lambda: agent.status()["state"] == "Done", "Done")
    assert (tree / "etc/motd").is_file()


@pytest.mark.parametrize("settled", [False, True], ids=["from-the-start", "during-the-watch"])
def test_an_api_server_that_hangs_is_given_up_and_tried_again(host, tmp_path, settled):
    clock = Clock(tmp_path / "clock", monotonic=True)
    with Relay(host.cluster.port) as relay:
        host.write_kubeconfig(host.cluster.kubeconfig(cluster={
            "server": f"https://{relay.host}", "certificate-authority": str(host.cluster.ca_file)}))
        relay.allow(math.inf if settled else 0)
        with (host.settled_service if settled else host.service)(env=clock.env) as service:
            relay.allow(0)
            service.wait_for(lambda: "Done" in service.log(), "the first pass")

            minutes = iter(range(1, 1440))

            def timed_out():
                clock.shift(60 * next(minutes))
                service.process.send_signal(signal.SIGHUP)
                return "Timeout was reached" in service.log()

            service.wait_for(timed_out, "the time limit")
            relay.allow(math.inf)
            host.controller.set_desired(host.create_config("new"))
            host.controller.wait_until_settled(timeout=120)
    assert host.read() == "new"


def test_a_registry_that_stalls_in_mid_blob_is_given_up_and_tried_again(sysroot, registry, manifests,
                                                                        tmp_path):
    agent = Agent(sysroot.path)
    big = layer({**os_tree("1"), "usr/share/big": random.Random(0).randbytes(2 * MIB)})
    before = sysroot.default
    with Relay(registry.port) as relay:
        image = push_image(registry, "os", [big]).replace(registry.host, relay.host)
        sysroot.allow_http(relay.host)
        write_manifests(manifests / "os.yaml", machine_config("50-os", osImageURL=image))
        relay.allow(MIB)
        clock = Clock(tmp_path / "clock", monotonic=True)
        clock.shift(0, speed=50)
        with agent.service("--from", manifests, env=clock.env) as service:
            service.wait_for(lambda: "ImagePullFailed" in service.log(), "the time limit")
            assert re.search(r"at byte [1-9].*too slow", service.log()) and sysroot.default == before

            relay.allow(math.inf)
            service.wait_for(lambda: "Done: rendered" in service.log(), "Done")
    assert (sysroot.default / "usr/share/big").stat().st_size == 2 * MIB
