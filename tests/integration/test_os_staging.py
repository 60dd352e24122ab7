"""What happens around a staged deployment: the pull's progress, room in /boot, and a failed finalisation."""

import json
import math
import os
import pty
import random
import subprocess

import pytest

from beds.agent import Agent, check_sanitizers, environment, machine_config, write_files, write_manifests
from beds.images import layer, os_tree, push_image
from beds.os_host import OsHost, version_of
from beds.parts import missing
from beds.relay import Relay

pytestmark = pytest.mark.slow

MIB = 1 << 20


def big_image(registry, path):
    return push_image(registry, "os", [layer({**os_tree("1"), path: random.Random(0).randbytes(3 * MIB)})])


def test_status_shows_how_far_a_pull_has_come(sysroot, registry, manifests):
    agent = Agent(sysroot.path)
    with Relay(registry.port) as relay:
        image = big_image(registry, "usr/share/big").replace(registry.host, relay.host)
        sysroot.allow_http(relay.host)
        write_manifests(manifests / "os.yaml", machine_config("50-os", osImageURL=image))
        relay.allow(MIB)
        with agent.service("--from", manifests) as service:
            pull = service.wait_for(lambda: agent.status()["pull"], "the pull's progress")
            assert pull["image"] == image and 0 < pull["doneBytes"] < 3 * MIB < pull["totalBytes"]
            assert "of 3.0\xa0MiB (" in agent.run("status").stdout.replace(" MiB", "\xa0MiB")

            relay.allow(math.inf)
            service.wait_for(lambda: agent.status()["state"] == "Done", "Done")
    assert agent.status()["pull"] is None


def test_a_terminal_shows_the_pull_and_a_pipe_does_not(sysroot, registry, manifests):
    agent = Agent(sysroot.path)
    write_manifests(manifests / "os.yaml", machine_config("50-os", osImageURL=big_image(registry, "usr/big")))
    assert "Pulling" not in agent.run("--once", "--from", manifests).output

    screen, terminal = pty.openpty()
    subprocess.run(agent.command("--once", "--apply", "--from", manifests), env=environment(), check=True,
                   stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=terminal)
    shown = os.read(screen, 4096).decode()
    os.close(screen), os.close(terminal)
    assert f"Pulling {registry.host}/os: " in shown and shown.endswith("(100%)\r\n")


def apply_with_small_boot(sysroot, source):
    """The mount is the process's own. It has 512 KiB to spare."""
    if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode != 0:
        missing("a mount namespace is not allowed")
    script = ('set -e; cp -a "$0" "$0.copy"\n'
              'mount -t tmpfs -o size=$(($(du -sk "$0" | cut -f1) + 512))k none "$0"\n'
              'cp -a "$0.copy/." "$0"; rm -r "$0.copy"; exec "$@"')
    command = Agent(sysroot.path).command("--once", "--apply", "--no-reboot", "--json", "--from", source)
    done = subprocess.run(["unshare", "-m", "sh", "-c", script, sysroot.path / "boot", *command],
                          env=environment(), capture_output=True, text=True)
    check_sanitizers(done.stderr)
    return json.loads(done.stdout)


def test_a_kernel_that_does_not_fit_in_boot_is_refused_and_one_that_is_there_needs_no_room(
        sysroot, registry, manifests):
    image = big_image(registry, "usr/lib/modules/1.0.0/initramfs.img")
    source = write_manifests(manifests / "os.yaml", machine_config("50-os", osImageURL=image))
    [problem] = apply_with_small_boot(sysroot, source)["problems"]
    assert problem["code"] == "NoSpace"
    assert "/boot has" in problem["message"] and "1.0.0" in problem["message"]
    assert not (sysroot.path / "ostree/mcagent-staged").exists()

    Agent(sysroot.path).apply(source)
    write_manifests(source, machine_config("50-os", osImageURL=image, kernelArguments=["nosmt"]))
    assert apply_with_small_boot(sysroot, source)["state"] == "Working"


def test_the_error_that_ostree_saved_at_shutdown_is_reported(sysroot, registry, manifests):
    host = OsHost(sysroot, manifests)
    image = push_image(registry, "os", [layer(os_tree("1"))])
    host.stage(osImageURL=image)

    stamp = "boot/ostree/finalize-failure.stamp"
    write_files(sysroot.path, {stamp: "Installing kernel: No space left on device\n"})
    host.agent.run("--step=shutdown")
    # The next boot has neither.
    (sysroot.path / stamp).unlink()
    (sysroot.path / "ostree/mcagent-staged").unlink()

    host.stage(osImageURL=image)
    assert "Installing kernel: No space left on device" in host.agent.status()["warnings"][0]
    assert version_of(host.apply(osImageURL=image)) == "1"
