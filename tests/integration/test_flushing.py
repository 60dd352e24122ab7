"""A small update does not wait for what the workloads have written to the same file system."""

import pytest

from beds.agent import Agent, file, machine_config, write_files, write_manifests
from beds.intercept import PROCEED, interceptor_fixture  # noqa: F401

UNIT = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"


def flushes(interceptor, root, tmp_path, **config):
    """Applies the config, and returns the names of the calls that flushed."""
    calls = set()

    def judge(call):
        calls.add(call.split()[0])
        return PROCEED

    source = write_manifests(tmp_path / "config.yaml", machine_config("50-host", **config))
    result = interceptor.run(Agent(root).command("--once", "--apply", "--json", "--from", source), judge)
    assert result.json["state"] == "Done" and result.json["changes"], result.output
    return calls & {"fsync", "syncfs"}


@pytest.mark.parametrize("count, expected", [(200, {"fsync"}), (300, {"fsync", "syncfs"})])
def test_only_a_large_update_flushes_the_whole_file_system(interceptor, tree, tmp_path, count, expected):
    paths = [f"etc/example/{i}" for i in range(count)]
    write_files(tree, dict.fromkeys(paths, "the original"))
    units = [{"name": f"{i}.service", "enabled": True, "contents": UNIT} for i in range(26)]
    files = [file(f"/{path}", "new") for path in paths]
    assert flushes(interceptor, tree, tmp_path, files=files, units=units) == expected


def test_an_update_in_place_does_not_flush_the_whole_sysroot(interceptor, sysroot, tmp_path):
    users = [{"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 AAAA"]}]
    assert flushes(interceptor, sysroot.path, tmp_path, users=users) == {"fsync"}
