"""A pool of three ostree hosts, each with another identity, under a controller and upstream's CRDs."""

from contextlib import ExitStack

import pytest
import yaml

from beds.agent import Agent, file, machine_config, write_files
from beds.controller_config import ControllerConfig
from beds.images import layer, os_tree, push_image
from beds.kube import GROUP, NODES
from beds.kube_host import DRAINING_FILE, HARMLESS_FILE
from beds.node_policy import definition
from beds.parts import need
from beds.pool import Pool
from beds.process import CHECKOUT, wait_for
from beds.reports import ConfigNode
from beds.sysroot import make_sysroot, remove

ROLE = "node-role.kubernetes.io/trio"
NAMES = ["trio-account", "trio-group", "trio-kubelet"]
API = f"/apis/{GROUP}/v1"
RELOADING_FILE = "/etc/containers/policy.json"


def configure(cluster, name, sysroot):
    """Returns the host's settings, having written the kubeconfigs that they name."""
    own = {"trio-account": cluster.account_user(name), "trio-kubelet": cluster.kubelet_user(name)}.get(name)
    write_files(sysroot.var, {"lib/agent.kubeconfig": cluster.kubeconfig(user=own)})
    settings = f"kubeconfig=/var/lib/agent.kubeconfig\nnode-name={name}\n"
    if name != "trio-account":
        return settings
    write_files(sysroot.var, {"lib/kubelet/kubeconfig": cluster.kubeconfig(user=cluster.kubelet_user(name))})
    return settings + "kubelet-kubeconfig=/var/lib/kubelet/kubeconfig\n"


def unused_rights(requests):
    """What the shipped roles give to an identity that has made none of `requests` with it."""
    items = [item for name in ("rbac.yaml", "rbac-openshift.yaml")
             for item in yaml.safe_load_all((CHECKOUT / "policy/cluster" / name).read_text())]
    rules = {item["metadata"]["name"]: item["rules"] for item in items if "rules" in item}
    granted = {(f"system:serviceaccount:{subject['namespace']}:{subject['name']}" if "namespace" in subject
                else subject["name"], verb, resource)
               for item in items for subject in item.get("subjects", [])
               for rule in rules[item["roleRef"]["name"]]
               for verb in rule["verbs"] for resource in rule["resources"]}
    assert granted
    return granted - {(who, each["verb"], "/".join(filter(None, map(about.get, ("resource", "subresource")))))
                      for each in requests for about in [each["objectRef"]]
                      for who in (each["user"]["username"], *each["user"]["groups"])}


@pytest.fixture
def start(openshift):
    """Where this test begins in the audit log."""
    return {stage: len(openshift.audit(stage)) for stage in ("RequestReceived", "ResponseComplete")}


@pytest.fixture
def sysroots(openshift, registry, tmp_path, start):
    """Of the Nodes in NAMES, whose agents run."""
    need("ostree")
    openshift.define(definition(GROUP, "PinnedImageSet"))
    with ExitStack() as stack:
        openshift.request("POST", f"{API}/machineconfigpools", {
            "apiVersion": f"{GROUP}/v1", "kind": "MachineConfigPool", "metadata": {"name": "trio"},
            "spec": {"nodeSelector": {"matchLabels": {ROLE: ""}}, "pinnedImageSets": [{"name": "none"}]}})
        stack.callback(openshift.request, "DELETE", f"{API}/machineconfigpools/trio")
        operator = stack.enter_context(ControllerConfig(openshift))
        operator.set_server_ca(openshift.ca_file.read_text())
        operator.change("true")
        made = []
        for name in NAMES:
            openshift.create_node(name, "trio-installed")
            openshift.request("PATCH", f"{NODES}/{name}", {"metadata": {"labels": {ROLE: ""}}})
            stack.callback(remove, tmp_path / name)
            made.append(sysroot := make_sysroot(tmp_path / name, registry.host))
            write_files(sysroot.etc, {"mcagent/mcagent.conf": configure(openshift, name, sysroot)})
        openshift.create_machine_config("trio-installed", machine_config("installed")["spec"])
        for sysroot in made:
            agent = Agent(sysroot.path)
            service = stack.enter_context(agent.service())
            service.wait_for(lambda: "Done: trio-installed" in service.log(), "the installed config")
        yield made


def test_a_pool_takes_every_kind_of_update_and_no_write_is_rejected(openshift, registry, start, sysroots):
    pool, files = Pool(openshift, ROLE), []

    def create(name, *more):
        openshift.create_machine_config(name, machine_config(name, files=[*files, *more])["spec"])
        return name

    def roll(config, image=None):
        """Returns who was drained, and who has another deployment."""
        before = [sysroot.default for sysroot in sysroots]
        pool.roll(config, image)
        assert pool.most_unavailable == 1
        return pool.drained, [name for name, old, new in zip(NAMES, before, sysroots) if new.default != old]

    def read(path):
        return {((each.var.parent if path.startswith("/var") else each.default) / path[1:]).read_text()
                for each in sysroots}

    pool.roll("trio-installed")
    files.append(file(HARMLESS_FILE, "{}"))
    assert roll(create("trio-file")) == ([], [])
    assert read(HARMLESS_FILE) == {"{}"}

    files.append(file(RELOADING_FILE, trust := '{"default": [{"type": "insecureAcceptAnything"}]}'))
    assert roll(create("trio-reload")) == ([], [])
    assert read(RELOADING_FILE) == {trust}

    files.append(file(DRAINING_FILE, "good"))
    assert roll(good := create("trio-reboot")) == (NAMES, NAMES)
    assert read(DRAINING_FILE) == {"good"}

    image = push_image(registry, "layered", [layer(os_tree("0")), layer({"usr/bin/extra": "layered"})])
    assert roll(good, image) == (NAMES, NAMES)
    assert read("/usr/bin/extra") == {"layered"}

    # One is refused at once, and one by a health check after its reboot. Neither gets to a second node.
    refused = create("trio-refused", file("/etc/bad", "x", append=[{"source": "data:,more"}]))
    unhealthy = create("trio-unhealthy",
                       file("/etc/mcagent/health.d/check", "#!/bin/sh\nexit 1\n", mode=0o755))
    for bad, state, drained in (refused, "Unreconcilable", []), (unhealthy, "Degraded", NAMES[:1]):
        pool.roll(bad, image, until=lambda pool: any(each.failing and each.healthy and not each.node.request
                                                     for each in pool.members))
        assert [each.node["state"] for each in pool.members] == [state, "Done", "Done"]
        assert ([each.aim[0] for each in pool.members], pool.drained) == ([bad, good, good], drained)
        assert roll(good, image) == ([], [])
    assert not (sysroots[0].etc / "mcagent/health.d").exists()

    def is_updated(name):
        status = ConfigNode(openshift, name).status()
        return status.get("configVersion", {}).get("current") == good and any(
            (each["type"], each["status"]) == ("Updated", "True") for each in status["conditions"])

    wait_for(lambda: all(map(is_updated, NAMES)), "the MachineConfigNodes")
    for sysroot in sysroots:
        Agent(sysroot.path).run("streams")
    assert unused_rights(openshift.audit("RequestReceived")[start["RequestReceived"]:]) == set()
    asked = [(event["user"]["username"], event["verb"], event["objectRef"]["resource"],
              event["responseStatus"]["code"])
             for event in openshift.audit()[start["ResponseComplete"]:]]
    writes = {each for each in asked if each[1] not in ("get", "list", "watch")}
    assert [each for each in asked if each[3] in (401, 403)] == []
    # A conflict is the server's answer to a write on an outdated version, which is then made again.
    assert [each for each in writes if each[3] not in (200, 201, 409)] == []
    assert {(user, resource) for user, _, resource, _ in writes} == {
        ("system:serviceaccount:kube-system:mcagent", "machineconfignodes"),
        *(("system:node:trio-account", resource) for resource in ("nodes", "events")),
        *((user, resource) for user in ("mcagent", "system:node:trio-kubelet")
          for resource in ("nodes", "events", "machineconfignodes"))}
