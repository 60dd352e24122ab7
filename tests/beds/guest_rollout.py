"""The last step of a guest's story: it moves to a bare cluster, and updates itself under rollout=self."""

from pathlib import Path

from beds.agent import file, machine_config
from beds.fleet import BareCluster, Fleet, Witness
from beds.guest_node import NODE, GuestNode
from beds.kube import QEMU_HOST
from beds.reports import wait_for_event
from beds.workloads import Workloads

JOIN = """
cat >/etc/mcagent/bare.kubeconfig <<'END'
{kubeconfig}
END
mkdir -p /etc/mcagent/mcagent.conf.d
printf 'kubeconfig=/etc/mcagent/bare.kubeconfig\\nrollout=self\\n' >/etc/mcagent/mcagent.conf.d/self.conf
systemctl restart mcagent
"""


def roll_out_alone(bed: GuestNode, directory: Path) -> None:
    """It takes one reboot. The guest must be settled on the Debian 12 stream."""
    guest, boots = bed.guest, bed.guest.boots
    with BareCluster(directory / "bare") as cluster, Witness(cluster) as witness, \
            Fleet(cluster, directory, "worker", paused=True) as fleet:
        fleet.add_node(NODE, {})
        fleet.put(machine_config("00-worker", files=[file("/etc/rolled", "out")],
                                 kernelArguments=["rolled=out"], **bed.streams["12"].spec))
        workloads = Workloads(cluster, NODE)
        workloads.run("web-0")
        guest.run(JOIN.format(kubeconfig=cluster.kubeconfig(QEMU_HOST, user=cluster.token_for(NODE))))

        def wait_for_node(key: str, text: str) -> None:
            def says() -> bool:
                node = fleet.node(NODE)
                assert not node.get("reason"), node
                return text in node.get(key, "")

            fleet.wait_for(says, f"{key} to say {text}")

        wait_for_node("waiting-for", "a rollout slot")
        guest.run("test -e /run/ostree/staged-deployment-locked")
        assert not workloads.terminating()

        fleet.edit_pool(paused=False)
        wait_for_node("waiting-for", "web-0: it is terminating")
        assert guest.boots == boots
        workloads.remove("web-0")

        fleet.wait_for(lambda: guest.boots > boots, "the reboot")
        assert fleet.holders() == {NODE} and fleet.node(NODE)["unschedulable"]
        wait_for_node("state", "Done")
        config = fleet.wait_until_updated()["configuration"]["name"]
        for reason in "OSUpdateStaged", "Drain", "NodeDone":
            wait_for_event(cluster, NODE, reason, config)

        fleet.wait_for(lambda: "release" in witness.story(NODE), "the witness to see the release")
        # Until it has read the objects, the agent may say that it is Done with the config that it came with.
        story = " ".join(witness.story(NODE))
        assert story.removeprefix("Done ") == "slot cordon uncordon Done release", story
        assert guest.boots == boots + 1
        assert guest.run("grep -o rolled=out /proc/cmdline; cat /etc/rolled") == "rolled=out\nout"
