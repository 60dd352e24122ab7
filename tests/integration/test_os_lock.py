"""The sysroot's lock, which other programs may hold for long, is taken only to change a deployment."""

import fcntl

import pytest

from beds.agent import file
from beds.os_host import OsHost
from beds.rpm_host import RpmHost

pytestmark = pytest.mark.slow

PULL_SECRET = "var/lib/kubelet/config.json"


@pytest.fixture(params=["ostree", "rpm-ostree"])
def host(request, sysroot, manifests, monkeypatch):
    """With a config, so that the next is a change to files alone."""
    native = request.param == "ostree"
    host = OsHost(sysroot, manifests) if native else RpmHost(sysroot, manifests, monkeypatch)
    host.apply(**config("{}"))
    return host


def config(secret, **spec):
    return {"files": [file(f"/{PULL_SECRET}", secret)], "kernelArguments": ["quiet"], **spec}


def change_the_pull_secret(host):
    host.apply(**config('{"auths": {}}'))
    assert (host.sysroot.var.parent / PULL_SECRET).read_text() == '{"auths": {}}'


@pytest.mark.parametrize("has_staged", [False, True], ids=["nothing-staged", "theirs-staged"])
def test_files_alone_change_while_another_program_holds_the_lock(host, has_staged):
    record = host.sysroot.path / "ostree/mcagent-staged"
    if has_staged:
        record.write_text("[origin]\nrefspec=installed\n[staged]\nstateroot=default\noptions=admin\n"
                          f"commit={host.sysroot.default.stem}\nunlocked=false\n")
    with open(host.sysroot.path / "ostree/lock", "a") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        change_the_pull_secret(host)
    assert record.exists() == has_staged


def test_they_still_remove_the_record_that_a_killed_finalisation_has_left(host):
    wanted = config("{}", kernelArguments=["quiet", "nosmt"])
    record = host.sysroot.path / "ostree/mcagent-staged"
    host.stage(**wanted)
    text = record.read_text()
    host.apply(**wanted)

    record.write_text(text)
    host.apply(**{**wanted, "files": [file(f"/{PULL_SECRET}", '{"auths": {}}')]})
    assert not record.exists()
