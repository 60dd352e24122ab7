"""A clone from a git URL, with nothing beside it: the demo, `make install`, and an image with the agent."""

import pytest

from beds.agent import Agent, machine_config, write_manifests
from beds.parts import need
from beds.process import CHECKOUT, run
from beds.sysroot import unprotect


@pytest.fixture(scope="module")
def clone(builder):
    """CI makes warnings errors."""
    container = builder("bookworm")
    container.run("cd /srv/mcagent; CI=true ./run build; grep -q '^CFLAGS = .*-O2' build/Makefile")
    yield container
    unprotect(container.written / "srv/mcagent/build/demo")


def test_the_demo_runs_and_leaves_the_clone_clean(clone):
    output = clone.run("cd /srv/mcagent; ./run demo")
    assert "5. Recovery" in output and "Go on by hand" in output
    assert clone.run("git -C /srv/mcagent status --porcelain") == ""


def test_install_honours_the_usual_directories_and_uninstall_leaves_no_file(clone):
    make = ("make -s -C /srv/mcagent/build DESTDIR=/tmp/staged bindir=/b mandir=/m docdir=/d "
            "systemdsystemunitdir=/u")
    listing = clone.run(f"""rm /srv/mcagent/build/units/*.service
        {make} install >/dev/null
        find /tmp/staged -type f -printf '/%P\\n'
        grep -h ^ExecStart= /tmp/staged/u/mcagent.service
        {make} uninstall >/dev/null
        rm /srv/mcagent/build/units/*.service
        test -z "$(find /tmp/staged -type f)" -a ! -e /usr/lib/mcagent""").split()
    assert {"/b/mcagent", "/m/man8/mcagent.8", "/m/man5/mcagent.conf.5", "/d/docs/install.md",
            "/u/mcagent.service", "/usr/lib/mcagent/mcagent.conf", "ExecStart=/b/mcagent"} <= set(listing)


def test_the_containerfile_gives_an_image_that_deploys_with_the_agent_enabled(clone, exchange, tmp_path,
                                                                              registry, sysroot):
    def buildah(*args):
        return run("buildah", "--storage-driver=vfs", f"--root={tmp_path}/storage",
                   f"--runroot={tmp_path}/run", *args).strip()

    need("buildah")
    clone.run("make -s -C /srv/mcagent/build install DESTDIR=/exchange/image/installed")
    container = buildah("from", "scratch")
    buildah("add", container, run(CHECKOUT / "build-aux/make-guest-base", "bookworm").split()[0], "/")
    buildah("commit", "--rm", container, "base")
    buildah("build", "--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/base", "--tag=os",
            "-f", CHECKOUT / "examples/Containerfile", exchange / "image")
    buildah("push", "--tls-verify=false", "os", f"docker://{registry.host}/os:1")

    config = machine_config("50-os", osImageURL=f"{registry.host}/os:1")
    assert Agent(sysroot.path).apply(write_manifests(tmp_path / "os.yaml", config)).json["state"] == "Done"
    assert run("chroot", sysroot.default, "mcagent", "--version").startswith("mcagent ")
    assert (sysroot.etc / "systemd/system/sysinit.target.wants/mcagent-repair.service").is_symlink()
