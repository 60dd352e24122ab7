"""Applying files: many of them, a config of real size, and that beside a busy workload."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from beds.agent import binary, make_tree
from beds.process import Daemon, run
from bench.harness import Contestant, WrongResult, check_tree, peak_megabytes, race, seconds, settle
from bench.table import Figure, Row
from bench.workload import Workload, many_files, real_size

FLOOR = "`tar -x`, `sync -f`"
SHORT_ROUNDS = 21  # for what takes milliseconds
SLOW_ROUNDS = 3
DIRTY_MIB = 512


def start_up(scratch: Path) -> float:
    return seconds(binary(), "--version")


def memory_row(disk: Path, work: str, workload: Workload, contestant: Contestant) -> Row:
    size = workload.config.stat().st_size / 1e6
    peak, = race(disk, contestant, rounds=SLOW_ROUNDS, unit="MB")
    return Row(work, peak, f"3 times the config's {size:.1f} MB, plus 20 MB", at_most=3 * size + 20)


def first_apply_rows(disk: Path, workloads: dict[int, Workload]) -> Iterator[Row]:
    large = workloads[10_000]
    floor, ignition, *ours = race(disk, large.floor, large.ignition,
                                  *(workload.apply for workload in workloads.values()))
    times = dict(zip(workloads, ours))
    yield Row("Apply 10,000 files of 1 KiB", times[10_000], FLOOR, floor, 2)
    yield Row("Apply 10,000 files of 1 KiB", times[10_000], "Ignition's files stage, `sync -f`", ignition, 1)
    for count in 1_000, 10_000:
        yield Row(f"Apply {count:,} files", times[count], f"{count // 10:,} files", times[count // 10], 10)

    for count, workload in workloads.items():
        def peak(scratch: Path) -> float:
            return workload.on_new_host(scratch, lambda root: peak_megabytes(*workload.applying(root)))

        yield memory_row(disk, f"Peak memory, {count:,} files", workload, peak)


def again_rows(disk: Path, workload: Workload) -> Iterator[Row]:
    root = make_tree(disk / "applied")
    command = workload.applying(root)
    paths = [root / path for path in workload.tree]
    run(*command)
    settle(root)

    def stamps() -> list[tuple[int, int]]:
        return [(info.st_ino, info.st_ctime_ns) for info in map(os.lstat, paths)]

    before = stamps()
    ours, hashing = race(disk, lambda _: seconds(*command),
                         lambda _: seconds("env", "-C", root, "sha256sum", workload.config, *workload.tree))
    memory = memory_row(disk, "Peak memory, the same 10,000 files again", workload,
                        lambda _: peak_megabytes(*command))
    check_tree(root, workload.tree)
    if stamps() != before:
        raise WrongResult("applying the same config again wrote a managed file")
    yield Row("The same 10,000 files again", ours, "`sha256sum` of the config and the files", hashing, 3)
    yield memory


def real_size_rows(disk: Path, workload: Workload) -> Iterator[Row]:
    ours, floor, dry_run, version = race(disk, workload.apply, workload.floor, workload.dry_run, start_up,
                                         rounds=SHORT_ROUNDS)
    net = Figure([sample - version.median for sample in ours.samples])
    yield Row("Apply 45 files and 26 units, less start-up", net, FLOOR, floor, 3)
    yield Row("Their dry run", dry_run, "`mcagent --version`", version, 2)

    ours, ansible = race(disk, workload.apply, workload.ansible, rounds=SLOW_ROUNDS)
    yield Row("Apply 45 files and 26 units", ours, "Ansible, `sync -f`", ansible, 1)


def beside_writer(workload: Workload, measure: Callable[[Path], float]) -> Contestant:
    """The writer is some way ahead, never flushes, and goes on until the measurement has ended."""
    def contestant(scratch: Path) -> float:
        data = scratch / "data"

        def disturbed(root: Path) -> float:
            data.touch()
            writer = Daemon(["dd", "if=/dev/zero", f"of={data}", "bs=1M"], scratch / "log")
            try:
                writer.wait_for(lambda: data.stat().st_size >> 20 >= DIRTY_MIB, "the writer's head start")
                figure = measure(root)
                if writer.process.poll() is not None:
                    raise WrongResult(f"the writer stopped early: {writer.log()}")
                return figure
            finally:
                writer.stop()

        return workload.on_new_host(scratch, disturbed)

    return contestant


def busy_rows(disk: Path, workload: Workload) -> Iterator[Row]:
    ours, floor = race(disk, beside_writer(workload, lambda root: seconds(*workload.applying(root))),
                       beside_writer(workload, workload.extract))
    yield Row("Apply 45 files and 26 units while `dd` writes", ours, f"{FLOOR}, likewise", floor, 1)


def rows(disk: Path) -> Iterator[Row]:
    workloads = {count: many_files(disk / str(count), count) for count in (100, 1_000, 10_000)}
    real = real_size(disk / "real")
    yield from first_apply_rows(disk, workloads)
    yield from again_rows(disk, workloads[10_000])
    yield from real_size_rows(disk, real)
    yield from busy_rows(disk, real)
