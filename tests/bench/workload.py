"""Configs to apply, and the programs that compete at applying them."""

import io
import json
import random
import stat
import tarfile
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import yaml

from beds import ignition
from beds.agent import Agent, Json, file, machine_config, make_tree, write_files
from beds.process import run
from bench.harness import WrongResult, check_tree, seconds, settle, timed

UNITS = "/etc/systemd/system"
WANTS = f"{UNITS}/multi-user.target.wants"
SEED = 1


class Workload:
    """One rendered config, in `directory`. Each method that takes `scratch` is a contestant."""

    def __init__(self, directory: Path, files: list[Json], units: list[Json], texts: dict[str, str]) -> None:
        self.texts = {**texts, **{f"{UNITS}/{unit['name']}": unit["contents"] for unit in units}}
        self.links = {f"{WANTS}/{unit['name']}": f"{UNITS}/{unit['name']}"
                      for unit in units if unit["enabled"]}
        self.manifest = machine_config("rendered-worker-bench", role=None, files=files, units=units)
        self.manifest["spec"]["config"]["ignition"]["version"] = "3.2.0"  # which Debian 12's Ignition reads
        self.tree = {path[1:]: (stat.filemode(stat.S_IFREG | 0o644), 0, 0, text.encode())
                     for path, text in self.texts.items()}
        self.tree |= {path[1:]: (stat.filemode(stat.S_IFLNK | 0o777), 0, 0, target.encode())
                      for path, target in self.links.items()}

        directory.mkdir()
        self.config = directory / "config.json"
        self.config.write_text(json.dumps(self.manifest, separators=(",", ":")))
        self.archive = directory / "tree.tar"
        self.write_archive()

    def write_archive(self) -> None:
        with tarfile.open(self.archive, "w") as archive:
            for path, text in self.texts.items():
                member = tarfile.TarInfo(path[1:])
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
            for path, target in self.links.items():
                member = tarfile.TarInfo(path[1:])
                member.type, member.linkname = tarfile.SYMTYPE, target
                archive.addfile(member)

    def planning(self, root: Path) -> list[str]:
        return Agent(root).command("--once", "--from", self.config)

    def applying(self, root: Path) -> list[str]:
        return [*self.planning(root), "--apply"]

    def on_new_host(self, scratch: Path, measure: Callable[[Path], float]) -> float:
        root = make_tree(scratch / "root")
        settle(root)
        figure = measure(root)
        check_tree(root, self.tree)
        return figure

    def extract(self, root: Path) -> float:
        return seconds("tar", "-xf", self.archive, "-C", root) + seconds("sync", "--file-system", root)

    def floor(self, scratch: Path) -> float:
        return self.on_new_host(scratch, self.extract)

    def apply(self, scratch: Path) -> float:
        return self.on_new_host(scratch, lambda root: seconds(*self.applying(root)))

    def dry_run(self, scratch: Path) -> float:
        root = make_tree(scratch / "root")
        elapsed, plan = timed(lambda: run(*self.planning(root)))
        if unnamed := [path for path in self.texts if Path(path).name not in plan]:
            raise WrongResult(f"the plan leaves out {unnamed[0]}")
        return elapsed

    def ignition(self, scratch: Path) -> float:
        def files_stage(root: Path) -> float:
            elapsed, _ = timed(lambda: ignition.run_stage("files", root, scratch))
            return elapsed + seconds("sync", "--file-system", root)

        write_files(scratch, {**ignition.HELPERS, "config.ign": json.dumps(self.manifest["spec"]["config"]),
                              "root/etc/selinux/config": "SELINUXTYPE=targeted\n"})
        (scratch / "setfiles").chmod(0o755)
        ignition.run_stage("fetch-offline", scratch / "root", scratch)
        return self.on_new_host(scratch, files_stage)

    def playbook(self, root: Path) -> str:
        directories = sorted({str(Path(path).parent) for path in [*self.texts, *self.links]})
        tasks = [{"file": {"path": f"{root}{path}", "state": "directory"}} for path in directories]
        tasks += [{"copy": {"dest": f"{root}{path}", "content": text, "mode": "0644"}}
                  for path, text in self.texts.items()]
        tasks += [{"file": {"path": f"{root}{path}", "src": target, "state": "link", "force": "yes",
                            "follow": "no"}} for path, target in self.links.items()]
        play = {"hosts": "all", "connection": "local", "gather_facts": False, "tasks": tasks}
        return str(yaml.safe_dump([play]))

    def ansible(self, scratch: Path) -> float:
        def play(root: Path) -> float:
            elapsed = seconds("env", "LC_ALL=C.UTF-8", f"ANSIBLE_HOME={scratch}", "ANSIBLE_PIPELINING=1",
                              f"ANSIBLE_REMOTE_TEMP={scratch}", "ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3",
                              "ansible-playbook", "--inventory=localhost,", scratch / "play.yaml")
            return elapsed + seconds("sync", "--file-system", root)

        (scratch / "play.yaml").write_text(self.playbook(scratch / "root"))
        return self.on_new_host(scratch, play)


def make_text(chance: random.Random, size: int) -> str:
    """Comment lines, which any kind of file may have."""
    lines = (f"# {chance.randbytes(12).hex(' ', 3)}\n" for _ in range(size // 30 + 1))
    return "".join(lines)[:size - 1] + "\n"


def many_files(directory: Path, count: int) -> Workload:
    """Files of 1 KiB, a hundred to a directory."""
    chance = random.Random(SEED)
    texts = {f"/etc/bench/{i // 100}/{i}.conf": make_text(chance, 1024) for i in range(count)}
    return Workload(directory, [file(path, text) for path, text in texts.items()], [], texts)


def real_size(directory: Path) -> Workload:
    """Like an OpenShift worker's: 45 files from a few bytes to 12 KiB in 23 directories, and 26 units."""
    chance = random.Random(SEED)
    texts = {f"/etc/bench/{i % 23}/{i}.conf": make_text(chance, int(20 * 1.158 ** i)) for i in range(45)}
    files = [file(path, "", contents={"source": "data:," + quote(text)}) for path, text in texts.items()]
    unit = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"
    units = [{"name": f"bench-{i}.service", "enabled": i % 2 == 0, "contents": make_text(chance, 600) + unit}
             for i in range(26)]
    return Workload(directory, files, units, texts)
