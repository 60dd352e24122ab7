"""What 20 and then 200 agents ask of a real API server under rollout=self. docs/rollouts.md has the method.

MCAGENT_FLEET_SIZES names two other sizes, such as "5 20".
"""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from beds.agent import file, machine_config
from beds.fleet import BareCluster, Fleet, Witness
from beds.kube_host import DRAINING_FILE
from beds.process import wait_for
from bench.harness import WrongResult
from bench.meter import Meter
from bench.table import Figure, Row

IDLE_SECONDS = 120  # the server sends each watch a bookmark a minute
QUIET_SECONDS = 5
STARTING_AT_ONCE = 10
FREED_SLOTS = 5
ABOUT_THE_SAME = 1.25


@dataclass
class Traffic:
    """By node."""

    requests: Counter[str]
    reopened: Counter[str]  # watches that had run out, which are not among the requests
    kilobytes: dict[str, float]


class Bench:
    def __init__(self, fleet: Fleet, meter: Meter) -> None:
        self.fleet = fleet
        self.meter = meter
        self.watches: dict[tuple[str, str], float] = {}  # the seconds that each has asked for
        self._listed: set[tuple[str, str]] = set()
        self._counted = 0

    def count(self) -> Traffic:
        """Since the last call."""
        events = self.fleet.cluster.requests()[self._counted:]
        self._counted += len(events)
        traffic = Traffic(Counter(), Counter(), {name: n / 1000 for name, n in self.meter.take().items()})
        for event in events:
            path, _, query = event["requestURI"].partition("?")
            key = event["node"], path
            reopens = event["verb"] == "watch" and key not in self._listed
            (traffic.reopened if reopens else traffic.requests)[event["node"]] += 1
            if event["verb"] == "list":
                self._listed.add(key)
            elif event["verb"] == "watch":
                self._listed.discard(key)
                self.watches[key] = float(query.rpartition("timeoutSeconds=")[2])
        return traffic

    def during(self, work: Callable[[], object]) -> Traffic:
        self.count()
        work()
        return self.count()

    def set_config(self, text: str, *more: dict[str, object]) -> None:
        self.fleet.put(machine_config("50-worker", files=[file(DRAINING_FILE, text), *more]))

    def roll(self, text: str) -> None:
        before = self.fleet.status()
        self.set_config(text)
        self.fleet.wait_until_updated(before)
        if wrong := [name for name, each in self.fleet.members.items() if each.read(DRAINING_FILE) != text]:
            raise WrongResult(f"the pool is updated, but {wrong[0]} is not")

    def free_slots(self) -> Iterator[Traffic]:
        """All nodes wait for one slot. Its holder is let out of its health check, and the next gets there."""
        fleet = self.fleet
        gates = fleet.directory / "gates"
        gates.mkdir()
        script = (f'#!/bin/sh\ngate={gates}/$(basename "$MCAGENT_ROOT")\ntouch $gate.reached\n'
                  "until test -e $gate.open || ! test -e $gate.reached; do sleep 0.1; done\n")

        def at_gate() -> str | None:
            return next((each.stem for each in gates.glob("*.reached")
                         if not each.with_suffix(".open").exists()), None)

        def pass_on() -> None:
            (gates / f"{at_gate()}.open").touch()
            fleet.wait_for(at_gate, "the next holder")

        fleet.edit_pool(maxUnavailable=1, paused=True)
        self.set_config("gated", file("/etc/mcagent/health.d/10-gate", script, mode=0o755))
        fleet.wait_for(lambda: all("wants-slot" in node for node in fleet.nodes().values()), "all to ask")
        fleet.edit_pool(paused=False)
        fleet.wait_for(at_gate, "the first holder")
        # The first takes in what is left of the edit.
        for turn in range(1 + min(FREED_SLOTS, len(fleet.members) - 3)):
            traffic = self.during(pass_on)
            if turn > 0:
                yield traffic
        for each in gates.glob("*.reached"):
            each.unlink()


def measure(bench: Bench) -> dict[str, Figure]:
    fleet = bench.fleet
    size = len(fleet.members)
    fleet.put(machine_config("00-worker"))
    # One machine cannot make the TLS handshakes of all of them in time.
    for index, member in enumerate(members := list(fleet.members.values())):
        member.start()
        if index >= STARTING_AT_ONCE:
            wait_for(lambda: "state=Done" in members[index - STARTING_AT_ONCE].log(), "an agent's start",
                     fleet.patience_seconds)
    fleet.wait_until_updated()
    fleet.wait_for(lambda: int(fleet.status()["readyMachineCount"]) == size, "the last status")
    fleet.wait_for(lambda: not (late := bench.during(lambda: time.sleep(QUIET_SECONDS)).requests)
                   or set(late) == {fleet.elected()}, "the last Events")
    elected = fleet.elected()
    others = [name for name in fleet.members if name != elected]

    idle = bench.during(lambda: time.sleep(IDLE_SECONDS))
    hours = IDLE_SECONDS / 3600
    lasting = [[seconds for (node, path), seconds in bench.watches.items()
                if node == name and not path.endswith("/pods")] for name in others]

    with Witness(fleet.cluster) as witness:
        rollout = bench.during(lambda: bench.roll("new"))
    if witness.most_draining() > max(size // 10, 1):
        raise WrongResult("the budget was exceeded")
    leaders = {elected, fleet.elected()}
    freed = list(bench.free_slots())

    return {
        "Rollout: requests of a node": Figure([rollout.requests[name] for name in others], ""),
        "Rollout: traffic of a node": Figure([rollout.kilobytes[name] for name in others], "kB"),
        "Rollout: requests of the elected agent, per node":
            Figure([sum(rollout.requests[name] for name in leaders) / size], ""),
        "Rollout: traffic of the elected agent, per node":
            Figure([sum(rollout.kilobytes[name] for name in leaders) / size], "kB"),
        "A freed slot: requests of all agents": Figure([each.requests.total() for each in freed], ""),
        "A freed slot: agents that send any": Figure([len(each.requests) for each in freed], ""),
        "Idle: open watches of a node": Figure([len(each) for each in lasting], ""),
        "Idle: watches that a node reopens in an hour":
            Figure([sum(3600 / seconds for seconds in each) for each in lasting], ""),
        "Idle: other requests of a node in an hour":
            Figure([idle.requests[name] / hours for name in others], ""),
        "Idle: traffic of a node in an hour": Figure([idle.kilobytes[name] / hours for name in others], "kB"),
        "Idle: requests of the elected agent in an hour": Figure([idle.requests[elected] / hours], ""),
        "Idle: traffic of the elected agent in an hour": Figure([idle.kilobytes[elected] / hours], "kB"),
    }


def run_fleet(directory: Path, size: int) -> dict[str, Figure]:
    with BareCluster(directory) as cluster, Meter(cluster.port) as meter, \
            Fleet(cluster, directory, "worker", maxUnavailable="10%") as fleet:
        fleet.settings, fleet.patience_seconds, fleet.poll_seconds = "", 3600, 1
        for name in (f"node-{index:03}" for index in range(size)):
            fleet.add(name, port=meter.listen(name))
        return measure(Bench(fleet, meter))


def rows(disk: Path) -> Iterator[Row]:
    few, many = map(int, os.environ.get("MCAGENT_FLEET_SIZES", "20 200").split())
    small, large = run_fleet(disk / "small", few), run_fleet(disk / "large", many)
    for work, figure in large.items():
        if small[work].median > 0:
            yield Row(f"{work}, of {many}", figure, f"of {few}", small[work], ABOUT_THE_SAME)
        else:
            yield Row(f"{work}, of {many}", figure, f"of {few}: {small[work]}", at_most=0)
