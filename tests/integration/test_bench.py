"""The harness of ./run bench. Nothing here judges a speed."""

import subprocess
import sys
from pathlib import Path

import pytest

from beds.parts import need
from beds.process import run
from bench.harness import WrongResult, check_tree, race
from bench.table import Figure, Row
from bench.workload import many_files


def test_contestants_do_the_work_on_a_journalled_disk(tmp_path):
    need("mkfs.ext4")
    if subprocess.run(["unshare", "--mount", "losetup", "--find"], capture_output=True).returncode != 0:
        pytest.skip("loop devices are not available")
    script = """if True:
        from bench import harness, table, workload
        with harness.journalled_disk(size=256 << 20) as disk:
            work = workload.real_size(disk / "work")
            ours, floor, _ = harness.race(disk, work.apply, work.floor, work.dry_run, rounds=1)
            print(table.Row("Apply", ours, "tar", floor, 1e9))"""
    done = subprocess.run(["unshare", "--mount", "env", f"TMPDIR={tmp_path}", sys.executable, "-c", script],
                          cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.stdout.startswith("| Apply | ") and done.stdout.endswith(" | met |\n"), done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("spoil", ids=["absent", "mode", "contents"],
                         argvalues=[Path.unlink, lambda p: p.chmod(0o600), lambda p: p.write_text("")])
def test_a_wrong_tree_is_found(tmp_path, tree, spoil):
    workload = many_files(tmp_path / "work", 3)
    run("tar", "-xf", workload.archive, "-C", tree)
    check_tree(tree, workload.tree)

    spoil(tree / "etc/bench/0/2.conf")
    with pytest.raises(WrongResult, match="1 of 3 paths .* etc/bench/0/2.conf"):
        check_tree(tree, workload.tree)


def test_a_file_that_was_left_behind_is_found(tmp_path, tree):
    workload = many_files(tmp_path / "work", 3)
    run("tar", "-xf", workload.archive, "-C", tree)
    (tree / "etc/bench/0/.temporary").touch()
    with pytest.raises(WrongResult, match="etc/bench/0/.temporary .* not asked for"):
        check_tree(tree, workload.tree)


def test_contestants_take_turns(tmp_path):
    order = []
    first, second = race(tmp_path, *(lambda _, n=n: order.append(n) or n for n in (1, 2)), rounds=2)
    assert (order, first.samples, second.samples) == ([1, 2, 2, 1], [1, 1], [2, 2])


def test_rows_are_judged_by_their_medians():
    ours = Figure([0.1, 0.3, 0.9])
    assert str(Row("w", ours, "b", Figure([0.1]), 2)) == (
        "| w | 300 ms (100–900) | b: 100 ms | 3.00 | ≤ 2 | **missed** |")
    assert str(Row("w", Figure([12], "MB"), at_most=20)) == "| w | 12 MB |  |  | ≤ 20 MB | met |"
