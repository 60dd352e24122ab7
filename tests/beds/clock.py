"""A wall clock that the test sets, through libfaketime."""

import glob
import time
from datetime import datetime
from pathlib import Path

from beds.intercept import sanitized
from beds.parts import missing
from beds.process import run


class Clock:
    """It is that of the programs that have `env`. The kernel does not learn when it is set."""

    def __init__(self, path: Path, monotonic: bool = False) -> None:
        """With `monotonic`, the clock of timers moves along."""
        libraries = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
        if not libraries:
            missing("libfaketime is not installed; ./run test installs it")
        if sanitized():
            libraries.insert(0, run("cc", "-print-file-name=libasan.so").strip())
        self._path = path
        self.env = {"LD_PRELOAD": " ".join(libraries), "FAKETIME_TIMESTAMP_FILE": str(path),
                    "FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": str(int(not monotonic)),
                    "NO_FAKE_STAT": "1"}
        self.shift(0)

    def shift(self, seconds: float, speed: int = 1) -> None:
        """Puts it that far ahead of the real one."""
        partial = self._path.with_suffix(".partial")
        partial.write_text(f"{seconds:+.0f}" + (f" x{speed}\n" if speed != 1 else "\n"))
        partial.replace(self._path)

    def set(self, moment: str, early_s: float) -> None:
        """It runs on from `early_s` seconds before `moment`, which is in ISO 8601."""
        self.shift(datetime.fromisoformat(moment).timestamp() - early_s - time.time())
