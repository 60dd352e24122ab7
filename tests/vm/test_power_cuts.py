"""The power fails during updates. No boot starts workloads on a mixture, and each update ends by itself.

Boots are dear, so an update suffers several cuts in a row. Only the first runs unless MCAGENT_SOAK=1.
"""

import random
from contextlib import ExitStack
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest

from beds import guest_images, kube
from beds.agent import Agent, file, machine_config, write_files, write_manifests
from beds.guest import BOOT_SECONDS
from beds.guest_node import FIRST_CONFIG, NODE, GuestNode
from beds.images import layer
from beds.intercept import interceptor_fixture  # noqa: F401
from beds.parts import missing
from beds.power import SECTOR, MortalGuest, instruments_layer
from beds.soak import SOAK
from beds.sysroot import remove

REBOOTING = [f"/{top}/generation/{name}" for top in ("etc", "var/lib") for name in "abc"]
IN_PLACE = ["/etc/crio/policies/a", "/etc/crio/policies/b", "/var/lib/kubelet/config.json"]
SPOILER = {"name": "spoiler.service", "enabled": True, "contents": """\
[Unit]
Before=mcagent.service

[Service]
Type=oneshot
ExecStart=truncate -s 0 /etc/spoilt

[Install]
WantedBy=multi-user.target
"""}


@dataclass(frozen=True)
class Generation:
    """A config in which every part says what it belongs to."""
    os: str
    in_place: str
    spoilt: bool = False

    @property
    def files(self):
        return dict.fromkeys(REBOOTING, self.os) | dict.fromkeys(IN_PLACE, self.in_place)

    @property
    def seen(self):
        """What the witness says of it."""
        return self.files | {"/usr/lib/generation": self.os, "unit": self.os,
                             "argument": f"generation={self.os}"}

    def fields(self, images, instruments):
        files = [file(path, f"{text}\n") for path, text in self.files.items()]
        dropin = {"name": "own.conf", "contents": f"[Service]\nEnvironment=GENERATION={self.os}\n"}
        units = [{"name": "crio.service", "dropins": [dropin]}]
        own = layer({"usr/lib/ballast": random.Random(self.os).randbytes(1 << 20),
                     "usr/lib/generation": f"{self.os}\n"})
        return {"files": files + [file("/etc/spoilt", "whole\n")] * self.spoilt,
                "units": units + [SPOILER] * self.spoilt,
                "kernelArguments": [f"generation={self.os}"],
                **images.stream("12", images.agent, instruments, own).spec}


@dataclass(frozen=True)
class Cut:
    """It falls just before the call of `unit` that matches the last of `calls`, or with no unit while the
    agent waits. The next boot has to find `phase` stored."""
    phase: str
    unit: str = ""
    calls: tuple[str, ...] = ()
    after_reboot: bool = False


AMONG_THE_RENAMES = "renameat* */var/lib/generation/b"
LAST_RENAME_IN_PLACE = "renameat* /var/lib/kubelet/config.json"
LOADER = "renameat* */boot/loader"

IN_MID_PULL = Cut("prepare", "mcagent", ("write */ostree/repo/*",) * 8)
WHILE_STAGING = Cut("prepare", "mcagent", ("linkat */ostree/deploy/*",) * 12)
STAGED_AND_PAUSED = Cut("wait")
DURING_THE_DRAIN = Cut("drain")
BEFORE_THE_SHUTDOWN = Cut("commit", "mcagent", ("* /var/lib/mcagent/target.json", "* /run/ostree/staged-*"))
BEFORE_THE_FINALISATION = Cut("commit", "ostree-finalize-staged", ("*",))
IN_THE_MERGE_OF_ETC = Cut("commit", "ostree-finalize-staged", ("* */etc/generation/*",))
BEFORE_THE_LOADER_SWAP = Cut("commit", "ostree-finalize-staged", (LOADER,))
BEFORE_THE_TRANSACTION = Cut("commit", "mcagent-commit", ("*",))
IN_THE_TRANSACTION = Cut("commit", "mcagent-commit", (AMONG_THE_RENAMES, "sync"))
AFTER_THE_TRANSACTION = Cut("commit", "mcagent-commit", (AMONG_THE_RENAMES, "* */var/lib/mcagent/.mcagent-*"))
IN_THE_REPAIR = Cut("commit", "mcagent-repair", (AMONG_THE_RENAMES,))
IN_THE_TRIAL_BOOT = Cut("verify", "mcagent", ("write /var/lib/mcagent/*",), after_reboot=True)
AFTER_THE_VERDICT = Cut("idle", "mcagent", ("unlinkat /var/lib/mcagent/journal",), after_reboot=True)
BEFORE_THE_LOADER_GOES_BACK = Cut("revert", "mcagent", (LOADER,), after_reboot=True)
IN_THE_UNDO_OF_VAR = Cut("revert", "mcagent-repair", (AMONG_THE_RENAMES, "sync"))
IN_PLACE_BEFORE_THE_RENAMES = Cut("commit", "mcagent", ("renameat* /etc/crio/policies/a",))
IN_PLACE_AMONG_THE_RENAMES = Cut("commit", "mcagent", (LAST_RENAME_IN_PLACE, "sync"))
IN_PLACE_IN_THE_REPAIR = Cut("commit", "mcagent-repair", ("renameat* /etc/crio/policies/b",))
IN_PLACE_IN_THE_RELOAD = Cut("activate", "crio", ("write /run/crio-output",))
IN_PLACE_IN_THE_UNDO = Cut("revert", "mcagent", (LAST_RENAME_IN_PLACE, LAST_RENAME_IN_PLACE, "sync"))

soak = pytest.mark.skipif(not SOAK, reason="takes minutes; set MCAGENT_SOAK=1")


@pytest.fixture(scope="module")
def story(tmp_path_factory, interceptor):
    """What the steps share."""
    instruments = instruments_layer(interceptor, tmp_path_factory.mktemp("power") / "layer")
    return SimpleNamespace(current=Generation("0", "0"), updates=0, cuts=[], instruments=instruments)


def make_disk(scratch, images, config, kubeconfig):
    try:
        sysroot = guest_images.make_guest_sysroot(scratch / "sysroot")
        guest_images.point_at_registry(sysroot, images.registry.host)
        Agent(sysroot.path).apply(write_manifests(scratch / "first.yaml", config))
        guest_images.point_at_registry(sysroot, f"{kube.QEMU_HOST}:{images.registry.port}")
        write_files(sysroot.etc, {
            "mcagent/kubeconfig": kubeconfig,
            "mcagent/mcagent.conf": f"[mcagent]\nkubeconfig=/etc/mcagent/kubeconfig\nnode-name={NODE}\n"})
        return guest_images.make_disk(sysroot, scratch / "disk").path
    finally:
        remove(scratch / "sysroot")


@pytest.fixture(scope="module")
def bed(tmp_path_factory, images, story):
    scratch = tmp_path_factory.mktemp("vm")
    try:
        cluster = kube.Cluster(scratch / "cluster")
    except kube.MissingProgram as error:
        missing(str(error))

    with ExitStack() as stack:
        stack.enter_context(cluster)
        config = machine_config(FIRST_CONFIG, **story.current.fields(images, story.instruments))
        cluster.create_machine_config(FIRST_CONFIG, config["spec"])
        cluster.create_node(NODE, FIRST_CONFIG)
        controller = stack.enter_context(kube.Controller(cluster, NODE))
        disk = make_disk(scratch, images, config, cluster.kubeconfig(kube.QEMU_HOST))
        stack.callback(disk.unlink)
        node = GuestNode(stack.enter_context(MortalGuest(scratch, disk)), cluster, controller, images, {})
        node.wait_until_done(FIRST_CONFIG)
        yield node


def wait_for_the_moment(bed, cut, name):
    if cut == DURING_THE_DRAIN:
        bed.controller.wait_for_request(f"drain-{name}", BOOT_SECONDS)
        return "the request to drain"
    if cut == STAGED_AND_PAUSED:
        bed.guest.run("""until grep -q '"phase": *"wait"' /var/lib/mcagent/state.json; do sleep 1; done""")
        return "the pause"
    return bed.guest.wait_for_trap()


def suffer(bed, name, cuts, begin):
    """Calls `begin`, cuts the power at each of `cuts` in turn, and leaves it on.

    Yields each cut with the phase that the next boot found."""
    guest = bed.guest
    guest.set_trap(cuts[0].unit, *cuts[0].calls)
    if cuts[0].unit == "mcagent" and not cuts[0].after_reboot:
        guest.run("systemctl restart mcagent")
    if STAGED_AND_PAUSED in cuts:
        guest.run("mcagent pause")
    if DURING_THE_DRAIN in cuts:
        bed.controller.automatic = ("uncordon",)
    begin()

    for cut, following in zip(cuts, [*cuts[1:], Cut("none")]):
        moment = wait_for_the_moment(bed, cut, name)
        guest.cut_power()
        print(f"power cut in the phase {cut.phase}, at {moment}")
        guest.set_trap(following.unit, *following.calls)
        guest.power_on()
        yield cut, guest.found_phase()
        if cut == STAGED_AND_PAUSED:
            guest.run("mcagent resume")
        if cut == DURING_THE_DRAIN:
            bed.controller.automatic = ("drain", "uncordon")
            bed.controller.answer(f"drain-{name}")


@pytest.fixture
def update(bed, story, images):
    def run(changes, cuts, held_for=None):
        """With `held_for`, the update has to be taken back, for that reason."""
        guest = bed.guest
        story.updates += 1
        name = f"rendered-worker-{story.updates}"
        old = story.current
        new = replace(old, **{key: value.format(story.updates) if isinstance(value, str) else value
                              for key, value in changes.items()})
        boots_before, starts_before = guest.boots, len(guest.witnessed())

        fields = new.fields(images, story.instruments)
        story.cuts += suffer(bed, name, cuts, lambda: bed.desire(name, **fields))
        if held_for:
            bed.controller.wait_for(
                lambda node: held_for in (node["reason"] or "") and "TargetHeld" in node["reason"]
                and not node.cordoned, "the hold", BOOT_SECONDS)
        else:
            bed.controller.wait_for(lambda node: node.settled and not node.cordoned, "Done", BOOT_SECONDS)
            story.current = new
        assert guest.run("systemctl is-system-running --wait || systemctl --failed") == "running"

        starts = guest.witnessed()[starts_before:]
        assert starts and [seen for seen in starts if seen not in (old.seen, new.seen)] == []
        now = guest.run("export $(systemctl show -P Environment crio); /usr/libexec/witness $GENERATION")
        assert dict(word.split(":", 1) for word in now.split()) == story.current.seen
        assert guest.run("find /etc /var/lib -name '.mcagent-*'") == ""
        boots = guest.boots - boots_before
        assert boots <= 2 * len(cuts) + 1
        print(f"{len(cuts)} power cuts, {boots} boots, {len(starts)} starts of workloads")

    return run


NEW_OS = {"os": "{}", "in_place": "{}"}


def test_cuts_in_the_pull_the_shutdown_transaction_and_the_trial_boot(update):
    update(NEW_OS, [IN_MID_PULL, IN_THE_TRANSACTION, IN_THE_TRIAL_BOOT])


@soak
def test_cuts_before_the_finalisation_leave_the_old_os_and_it_is_staged_again(update):
    update(NEW_OS, [WHILE_STAGING, STAGED_AND_PAUSED, DURING_THE_DRAIN, BEFORE_THE_SHUTDOWN,
                    BEFORE_THE_FINALISATION])


@soak
def test_cuts_in_the_finalisation_after_it_and_in_the_repair(update):
    update(NEW_OS, [IN_THE_MERGE_OF_ETC, BEFORE_THE_TRANSACTION, IN_THE_REPAIR])


@soak
def test_cuts_at_the_last_moment_of_each_step(update):
    update(NEW_OS, [BEFORE_THE_LOADER_SWAP, AFTER_THE_TRANSACTION, AFTER_THE_VERDICT])


@soak
def test_cuts_in_an_update_in_place(update):
    update({"in_place": "{}"}, [IN_PLACE_AMONG_THE_RENAMES, IN_PLACE_IN_THE_REPAIR,
                                IN_PLACE_BEFORE_THE_RENAMES, IN_PLACE_IN_THE_RELOAD])


@soak
def test_a_cut_on_the_way_back_in_place(update):
    update({"in_place": "unusable"}, [IN_PLACE_IN_THE_UNDO], held_for="crio.service")


@soak
def test_cuts_on_the_way_back_to_the_old_os(update):
    update(NEW_OS | {"spoilt": True}, [BEFORE_THE_LOADER_GOES_BACK, IN_THE_UNDO_OF_VAR],
           held_for="/etc/spoilt")


@soak
def test_a_deployment_that_is_never_finalised_is_staged_three_times_and_then_held(update):
    update(NEW_OS, [BEFORE_THE_FINALISATION] * 3, held_for="finalised")


def test_each_cut_fell_in_its_phase(bed, story):
    print(f"{len(story.cuts)} power cuts in all")
    assert len(story.cuts) >= (20 if SOAK else 3)
    assert [(cut, found) for cut, found in story.cuts if cut.phase != found] == []


def test_a_cut_loses_just_the_writes_that_were_not_flushed(bed):
    """The control. It comes last, so that no boot has to follow."""
    guest = bed.guest

    # A frozen file system sends no flush of its own.
    guest.run("fsfreeze --freeze /sysroot")
    ways = ["oflag=direct conv=fsync", "oflag=direct", ""]
    for block, way in enumerate(ways, guest.spare_offset // 4096):
        place = "bs=4096 count=1 status=none"
        guest.run(f"head -c 4096 /dev/zero | tr '\\0' x |"
                  f"dd of=/dev/vda {place} iflag=fullblock seek={block} {way}\n"
                  f"dd if=/dev/vda {place} skip={block} {'iflag=direct' * bool(way)} | grep -q xxx")
    guest.cut_power()

    with guest.image.open("rb") as image:
        image.seek(guest.spare_offset)
        assert [image.read(4096)[:SECTOR].count(b"x") for _ in ways] == [SECTOR, 0, 0]
