"""Runs the named benchmarks, each on a new file system, and prints their rows as one table."""

import importlib
import os
import pkgutil
import sys

import bench
from bench.harness import journalled_disk
from bench.table import HEADER

ONLY_BY_NAME = {"fleet"}


def main(names: list[str]) -> None:
    modules = {found.name: importlib.import_module(f"bench.{found.name}")
               for found in pkgutil.iter_modules(bench.__path__) if found.name != "__main__"}
    known = [name for name, module in modules.items() if hasattr(module, "rows")]
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"there is no benchmark {unknown[0]}; choose from {', '.join(known)}")

    os.umask(0o022)
    print(HEADER, flush=True)
    for name in names or [name for name in known if name not in ONLY_BY_NAME]:
        with journalled_disk() as disk:
            for row in modules[name].rows(disk):
                print(row, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
