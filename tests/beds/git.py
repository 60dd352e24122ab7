"""Repositories of manifests, made with the real git."""

from collections.abc import Mapping
from pathlib import Path

from beds.agent import Json, write_manifests
from beds.parts import need
from beds.process import run


def git(directory: Path, *args: str | Path) -> str:
    return run("env", "GIT_CONFIG_GLOBAL=/dev/null", "git", "-C", directory, "-c", "user.name=test",
               "-c", "user.email=test@example.com", *args).strip()


class Repository:
    def __init__(self, path: Path, *options: str) -> None:
        need("git")
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        git(path, "init", "--quiet", "--initial-branch=main", *options)

    def commit(self, manifests: Mapping[str, Json]) -> str:
        """Writes each manifest under its name, and returns the new revision."""
        for name, manifest in manifests.items():
            write_manifests(self.path / name, manifest)
        git(self.path, "add", "--all")
        git(self.path, "commit", "--quiet", "--allow-empty", "--message=Change the manifests")
        return git(self.path, "rev-parse", "HEAD")
