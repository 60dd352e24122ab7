"""A stream switch in a guest, from drained to the request to uncordon, beside a bare reboot.

Two guests start from copies of one disk, and take turns at going between Debian 12 and 13.
"""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from beds import guest_images, kube
from beds.agent import Agent, Json, file, machine_config, write_files, write_manifests
from beds.front import Front, Request
from beds.guest import BOOT_SECONDS, Guest
from beds.guest_images import Disk, Images
from beds.guest_node import FIRST_CONFIG, NODE, GuestNode
from beds.images import Layer, layer
from beds.process import wait_for
from beds.registry import Registry
from beds.sysroot import remove
from bench.harness import WrongResult
from bench.table import Figure, Row

SWITCHES = "13", "12", "13", "12"
EXTRA_FILES = 2000
EXTRA_FILE_BYTES = 16_000
SLOW_BYTES_PER_SECOND = 1_000_000

UNIT = "[Unit]\n{}\n[Service]\n{}\n[Install]\nWantedBy=multi-user.target\n"
# It gives the health gate a running service to wait for.
WORKLOAD = {"name": "workload.service", "enabled": True,
            "contents": UNIT.format("After=network.target", "ExecStart=sleep infinity")}
BOOTED = "the boot is complete"
HERALD = {"name": "herald.service", "enabled": True,
          "contents": UNIT.format("After=multi-user.target",
                                  f"Type=oneshot\nStandardOutput=tty\nExecStart=echo {BOOTED}")}


def fields(images: Images, version: str, *more: Layer) -> Json:
    return {"files": [file("/etc/example/version", version)], "units": [WORKLOAD, HERALD],
            **images.stream(version, images.agent, *more).spec}


def make_first_disk(scratch: Path, images: Images, front: Front) -> tuple[Disk, dict[str, str]]:
    """It is on Debian 12 and holds Debian 13 too. Returns their commits as well."""
    commits = {}
    try:
        sysroot = guest_images.make_guest_sysroot(scratch / "sysroot")
        guest_images.point_at_registry(sysroot, images.registry.host)
        for version in "13", "12":
            config = machine_config(FIRST_CONFIG, **fields(images, version))
            Agent(sysroot.path).apply(write_manifests(scratch / "first.yaml", config))
            commits[version] = sysroot.default.stem
        guest_images.point_at_registry(sysroot, f"{kube.QEMU_HOST}:{front.server_port}")
        write_files(sysroot.etc, {
            "mcagent/mcagent.conf": f"[mcagent]\nkubeconfig=/etc/mcagent/kubeconfig\nnode-name={NODE}\n"})
        return guest_images.make_disk(sysroot, scratch / "disk"), commits
    finally:
        remove(scratch / "sysroot")


def start_guest(directory: Path, first: Disk, kubeconfig: str | None = None) -> Guest:
    directory.mkdir()
    disk = first.copy(directory / "disk")
    if kubeconfig:
        disk.add_to_etc("mcagent/kubeconfig", kubeconfig.encode())
    return Guest(directory, disk.path)


def check_boot(guest: Guest, version: str, boots: int) -> None:
    found = guest.run(". /usr/lib/os-release; echo $VERSION_ID; systemctl is-active workload"), guest.boots
    if found != (f"{version}\nactive", boots):
        raise WrongResult(f"not Debian {version} with its workload after {boots} boots, but {found}")


def reboot_bare(guest: Guest, version: str) -> float:
    boots, heralds = guest.boots, guest.console().count(BOOTED)
    start = time.perf_counter()
    guest.send("systemctl reboot")
    wait_for(lambda: guest.console().count(BOOTED) > heralds, "the boot", BOOT_SECONDS)
    taken = time.perf_counter() - start
    check_boot(guest, version, boots + 1)
    return taken


def switch(node: GuestNode, front: Front, name: str, version: str) -> float:
    """The node has asked for its drain."""
    boots, requests = node.guest.boots, len(front.requests)
    node.controller.cordon()
    start = time.perf_counter()
    node.controller.annotate(lastAppliedDrain=f"drain-{name}")
    node.wait_for(lambda now: now["desiredDrain"] == f"uncordon-{name}", "the request to uncordon")
    taken = time.perf_counter() - start

    node.wait_until_done(name)
    check_boot(node.guest, version, boots + 1)
    if len(front.requests) != requests or node.guest.run("cat /etc/example/version") != version:
        raise WrongResult(f"{name} was not applied, or the registry was asked after the drain")
    return taken


def extra_layer() -> Layer:
    chance = random.Random(0)
    return layer({f"usr/share/extra/{i // 100}/{i}": chance.randbytes(EXTRA_FILE_BYTES)
                  for i in range(EXTRA_FILES)})


def trickle(request: Request) -> None:
    status, body, headers = request.ask_registry()
    request.reply(status, body, headers, break_after=0)
    step = SLOW_BYTES_PER_SECOND // 10
    for offset in range(0, len(body), step):
        request.wfile.write(body[offset:offset + step])
        time.sleep(0.1)


def race_guests(node: GuestNode, bare: Guest, front: Front, images: Images,
                commits: dict[str, str]) -> Iterator[Row]:
    def prepare(name: str, version: str, *more: Layer) -> None:
        node.desire(name, **fields(images, version, *more))
        with ThreadPoolExecutor() as pool:
            staged = pool.submit(bare.run, f"ostree admin deploy --stage {commits[version]}")
            node.wait_for_drain_request(name)
            staged.result()

    ours, theirs = [], []
    for index, version in enumerate(SWITCHES, 1):
        prepare(f"rendered-worker-{index}", version)
        # First, since the agent tidies up after its switch, and would slow the other guest.
        theirs.append(reboot_bare(bare, version))
        ours.append(switch(node, front, f"rendered-worker-{index}", version))
    yield Row("**Outage** of a stream switch, from drained to the request to uncordon", Figure(ours),
              "a bare reboot into a staged deployment", Figure(list(theirs)), 1.1)

    extra = extra_layer()
    front.script = trickle
    prepare("rendered-worker-large", SWITCHES[0], extra)
    theirs.append(reboot_bare(bare, SWITCHES[0]))
    large = switch(node, front, "rendered-worker-large", SWITCHES[0])
    if node.guest.run("find /usr/share/extra -type f | wc -l") != str(EXTRA_FILES):
        raise WrongResult("the larger image was not booted")
    size, speed = len(extra.blob) / 1e6, SLOW_BYTES_PER_SECOND / 1e6
    yield Row(f"The same with {size:.0f} MB more, pulled at {speed:g} MB/s", Figure([large]),
              "a bare reboot into the same Debian", Figure(theirs[::2]), 1.1)


def rows(disk: Path) -> Iterator[Row]:
    with ExitStack() as stack:
        images = Images(stack.enter_context(Registry(disk / "registry")), disk)
        front = stack.enter_context(Front(images.registry))
        first, commits = make_first_disk(disk, images, front)

        cluster = stack.enter_context(kube.Cluster(disk / "cluster"))
        config = machine_config(FIRST_CONFIG, **fields(images, "12"))
        cluster.create_machine_config(FIRST_CONFIG, config["spec"])
        cluster.create_node(NODE, FIRST_CONFIG)
        controller = stack.enter_context(kube.Controller(cluster, NODE, automatic=("uncordon",)))
        guest = stack.enter_context(start_guest(disk / "ours", first, cluster.kubeconfig(kube.QEMU_HOST)))
        bare = stack.enter_context(start_guest(disk / "bare", first))

        bare.run("systemctl disable --now mcagent.service mcagent-commit.service")
        wait_for(lambda: BOOTED in bare.console(), "the first boot", BOOT_SECONDS)
        node = GuestNode(guest, cluster, controller, images, {})
        node.wait_until_done(FIRST_CONFIG)
        yield from race_guests(node, bare, front, images, commits)
