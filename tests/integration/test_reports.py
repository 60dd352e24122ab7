"""Events and the MachineConfigNode, judged by the real API server. The rules are in unit/test-reports.c."""

import json
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import pytest

from beds.agent import Agent, binary, environment, file, write_files
from beds.clock import Clock
from beds.images import push_tiny_stream
from beds.intercept import sanitized
from beds.kube import OPERATOR_NAMESPACE, ApiError
from beds.kube_host import DRAINING_FILE, HARMLESS_FILE
from beds.node_policy import definition
from beds.process import wait_for
from beds.reports import CONFIG_NODES, ConfigNode, Metrics, events_of, wait_for_event

GROUP = "machineconfiguration.openshift.io/v1"
ADMISSION = "admissionregistration.k8s.io/v1"
# It holds the update in the verify phase for as long as the file "hold" is there.
CHECK = f"""#!/bin/sh
cd "$MCAGENT_ROOT"
while [ -e hold ] && grep -qs new .{DRAINING_FILE}; do sleep 0.05; done
! grep -qs bad .{DRAINING_FILE}
"""


def install_check(root):
    write_files(root, {"etc/mcagent/health.d/check": CHECK})
    (root / "etc/mcagent/health.d/check").chmod(0o755)


@contextmanager
def created(cluster, collection, manifest):
    path = f"{collection}/{cluster.request('POST', collection, manifest)['metadata']['name']}"
    try:
        yield path
    finally:
        cluster.request("DELETE", path)


@pytest.fixture
def config_node(host):
    host.cluster.define(definition(GROUP.partition("/")[0], "MachineConfigNode"))
    return ConfigNode(host.cluster, host.name)


class HastyService:
    """The service, for which the test makes time pass."""

    def __init__(self, host, directory):
        if sanitized():
            pytest.skip("ASan's allocator reads the monotonic clock")
        self._host, self._clock, self._skipped_s = host, Clock(directory / "clock"), 0
        self.skip(0)

    def run(self):
        return self._host.agent.service(*self._host.options(),
                                        env=self._clock.env | {"FAKETIME_DONT_FAKE_MONOTONIC": "0"})

    def skip(self, seconds):
        self._skipped_s += seconds
        self._clock.set(datetime.now().isoformat(), -self._skipped_s)
        self._host.controller.annotate(wakesTheAgent=str(self._skipped_s))


def reasons(host, since=0):
    return [event["reason"] for event in events_of(host.cluster, host.name)[since:]]


def listening_sockets(service):
    """Their inodes."""
    process = Path("/proc", str(service.process.pid))
    rows = [line.split() for name in ("tcp", "tcp6") if (process / "net" / name).exists()
            for line in (process / "net" / name).read_text().splitlines()]
    own = set()
    for descriptor in (process / "fd").iterdir():
        with suppress(FileNotFoundError):
            own.add(str(descriptor.readlink()))
    return own & {f"socket:[{row[9]}]" for row in rows if row[3] == "0A"}


def test_events_tell_of_an_update_and_count_their_repeats(host, tree):
    install_check(tree)
    old, new, bad = (host.config_name(label) for label in ("old", "new", "bad"))
    with host.settled_service() as service:
        wait_for_event(host.cluster, host.name, "NodeDone", old)
        assert listening_sockets(service) == set()
        start = len(reasons(host))

        host.controller.automatic = ("uncordon",)
        host.controller.set_desired(host.create_config("new"))
        host.controller.wait_for_request(f"drain-{new}")
        assert reasons(host, start) == []
        host.controller.automatic = ("drain", "uncordon")
        host.controller.answer(f"drain-{new}")
        done = wait_for_event(host.cluster, host.name, "NodeDone", new)
        assert reasons(host)[-8:] == ["Cordon", "Drain", "ConfigDriftMonitorStopped", "Reboot", "BootResync",
                                      "ConfigDriftMonitorStarted", "Uncordon", "NodeDone"]

    uid = host.cluster.request("GET", f"/api/v1/nodes/{host.name}")["metadata"]["uid"]
    assert (done["type"], done["count"], done["metadata"]["namespace"]) == ("Normal", 1, OPERATOR_NAMESPACE)
    assert done["source"] == {"component": "machineconfigdaemon", "host": host.name}
    assert (done["involvedObject"]["kind"], done["involvedObject"]["uid"]) == ("Node", uid)

    # Another process finds the Events of the first, and a mere restart is no news.
    with host.service():
        host.controller.set_desired(host.create_config("bad"))
        assert wait_for_event(host.cluster, host.name, "HealthCheckFailed")["type"] == "Warning"
        wait_for_event(host.cluster, host.name, "RollingBack", bad)
        wait_for_event(host.cluster, host.name, "Uncordon", count=3)
        host.settle_on(new)
        again = wait_for_event(host.cluster, host.name, "NodeDone", new, count=2)
    assert (again["metadata"]["uid"], again["count"]) == (done["metadata"]["uid"], 2)


def test_events_go_to_default_where_the_operator_has_no_namespace(host):
    path = f"/api/v1/namespaces/{OPERATOR_NAMESPACE}"
    host.cluster.request("PUT", f"{path}/finalize", {**host.cluster.request("DELETE", path), "spec": {}})
    try:
        with host.settled_service() as service:
            wait_for_event(host.cluster, host.name, "NodeDone")
    finally:
        host.cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": OPERATOR_NAMESPACE}})
    assert {event["metadata"]["namespace"] for event in events_of(host.cluster, host.name)} == {"default"}
    assert "failed" not in service.log()


@contextmanager
def reports_forbidden(cluster, node):
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"],
            "resources": ["events", "machineconfignodes"]}
    policy = {"matchConstraints": {"resourceRules": [rule]},
              "validations": [{"expression": f"!object.metadata.name.startsWith('{node}')",
                               "reason": "Forbidden"}]}
    binding = {"policyName": node, "validationActions": ["Deny"]}

    def is_forbidden():
        try:
            cluster.request("POST", "/api/v1/namespaces/default/events?dryRun=All",
                            {"metadata": {"name": node}})
        except ApiError as error:
            return ": 403:" in str(error)

    with ExitStack() as stack:
        for plural, spec in ("policies", policy), ("policybindings", binding):
            stack.enter_context(created(cluster, f"/apis/{ADMISSION}/validatingadmission{plural}",
                                        {"metadata": {"name": node}, "spec": spec}))
        wait_for(is_forbidden, "the admission policy")
        yield
    wait_for(lambda: not is_forbidden(), "the end of the admission policy")


def test_reports_that_are_forbidden_hold_no_reboot_up_and_are_made_later(host, config_node, tmp_path):
    def creations(resource):
        return host.cluster.agent_requests(None, (resource,)).count("create")

    events, config_nodes = creations("events"), creations("machineconfignodes")
    hasty, new = HastyService(host, tmp_path), host.create_config("new")
    with hasty.run() as service:
        with reports_forbidden(host.cluster, host.name):
            host.settle_on(new)
            assert host.read() == "new" and reasons(host) == []
            assert f"Rebooting into {new}, for file {DRAINING_FILE}" in service.log()
            service.wait_for(lambda: "writing the MachineConfigNode failed" in service.log(), "the warning")
            # One try for each namespace.
            wait_for(lambda: creations("events") - events == 2, "two tries")
            assert creations("machineconfignodes") - config_nodes == 1
        hasty.skip(90)
        config_node.wait_for(Updated="True")
        wait_for_event(host.cluster, host.name, "Reboot", new)


def test_an_uncordon_that_gets_no_answer_is_told_of_after_a_failure_too(host, tree, tmp_path):
    install_check(tree)
    hasty = HastyService(host, tmp_path)
    host.controller.automatic = ("drain",)
    with hasty.run() as service:
        host.controller.set_desired(host.create_config("bad"))
        service.wait_for(lambda: "desiredDrain=uncordon-" in service.log(), "the request")
        wait_for_event(host.cluster, host.name, "TargetHeld")
        assert "FailedToUncordon" not in reasons(host)
        hasty.skip(610)
        assert wait_for_event(host.cluster, host.name, "FailedToUncordon")["type"] == "Warning"


def test_a_stop_in_the_middle_of_an_update_is_told_of(host):
    host.controller.automatic = ()
    with host.service():
        host.controller.set_desired(new := host.create_config("new"))
        host.controller.wait_for_request(f"drain-{new}")
    wait_for_event(host.cluster, host.name, "GotSigtermDuringUpdate", f"drain phase of {new}")


def test_the_config_node_follows_a_reboot_a_refusal_and_a_rollback(openshift, host, tree):
    node = ConfigNode(openshift, host.name)
    metrics = Metrics(tree / "etc")
    install_check(tree)
    old, new = host.config_name("old"), host.config_name("new")
    applied = {"UpdatePrepared": "True", "UpdateExecuted": "True", "AppliedFilesAndOS": "True"}
    theirs = {"InternalReleaseImageDegraded": "True"}
    releases = {"releases": [{"name": "ocp-release-bundle-4.21.0-x86_64"}]}

    with host.settled_service() as service:
        assert len(listening_sockets(service)) == 1
        assert len(node.wait_for(Updated="True")) >= 12
        made = node.read()
        assert made["spec"] == {"node": {"name": host.name}, "pool": {"name": "worker"},
                                "configVersion": {"desired": old}}
        assert made["metadata"]["ownerReferences"][0]["name"] == host.name
        node.set_conditions(**theirs)
        openshift.request("PATCH", f"{node.path}/status", {"status": {"internalReleaseImage": releases}})

        host.controller.automatic = ()
        host.controller.set_desired(host.create_config("new"))
        prepared = node.wait_for(UpdatePrepared="True", UpdateExecuted="Unknown", **theirs)["UpdatePrepared"]
        assert node.read()["status"]["configVersion"] == {"current": old, "desired": new}
        assert node.read()["spec"]["configVersion"] == {"desired": new}
        metrics.wait_for("mcagent_current_outage_seconds")

        drained = {"Cordoned": "True", "Drained": "True", **theirs}
        node.set_conditions(**drained)
        (tree / "hold").touch()
        host.controller.answer(f"drain-{new}")
        verifying = node.wait_for(RebootedNode="True", **applied, **drained)
        assert verifying["UpdatePrepared"] == prepared and verifying["Drained"]["reason"] == "Theirs"
        # As in a reboot, the process that ends the update is not the one that began it.
        service.process.kill()
        service.process.wait()

    (tree / "hold").unlink()
    with host.service() as service:
        node.wait_for(Resumed="True", RebootedNode="True", **applied, **drained)
        assert metrics.samples()["mcagent_last_outage_seconds"] > 0
        node.set_conditions(UpdateComplete="True", Uncordoned="True")
        host.controller.automatic = ("drain", "uncordon")
        host.controller.answer(f"uncordon-{new}")
        node.wait_for(Updated="True", **theirs)
        wait_for_event(openshift, host.name, "NodeDone", new)

        host.controller.set_desired("Not_a_name")
        refused = node.wait_for(NodeDegraded="True", UpdatePrepared="Unknown", **theirs)
        assert refused["NodeDegraded"]["message"] == host.controller.wait_for_state("Degraded")["reason"]

        host.controller.set_desired(host.create_config("bad"))
        node.wait_for_problem("TargetHeld")
        node.wait_for(NodeDegraded="True", UpdatePrepared="Unknown", **theirs)
        host.settle_on(new)
        node.wait_for(Updated="True", **theirs)
    assert "MachineConfigNode failed" not in service.log()

    final = node.read()
    assert final["status"]["configVersion"] == {"current": new, "desired": new}
    assert final["status"]["observedGeneration"] == final["metadata"]["generation"]
    assert final["status"]["internalReleaseImage"] == releases

    # A restart writes nothing: the one write is the answer to ours.
    writes, reads = node.writes(), openshift.agent_requests(host.name).count("get")
    with host.service() as service:
        service.wait_for(lambda: openshift.agent_requests(host.name).count("get") > reads, "the first report")
        node.set_conditions(Resumed="True")
        node.wait_for(Updated="True", **theirs)
        assert node.writes() == writes + 1
        openshift.request("DELETE", node.path)
        node.wait_for(Updated="True")


def test_the_image_gate_and_a_custom_pool(openshift, host, sysroot, registry):
    host.agent, host.backend = Agent(sysroot.path), "ostree"
    node = ConfigNode(openshift, host.name)
    image = push_tiny_stream(registry, "2").spec["osImageURL"]
    config = host.create_config("layered", file(HARMLESS_FILE, "{}"))
    labels = {f"node-role.kubernetes.io/{host.name}": ""}
    openshift.request("PATCH", f"/api/v1/nodes/{host.name}", {"metadata": {"labels": labels}})
    pool = {"apiVersion": GROUP, "kind": "MachineConfigPool", "metadata": {"name": "own"},
            "spec": {"nodeSelector": {"matchLabels": labels}}}
    gates = {"apiVersion": "config.openshift.io/v1", "kind": "FeatureGate", "metadata": {"name": "cluster"},
             "spec": {}}
    enabled = {"featureGates": [{"version": "4.21.0", "enabled": [{"name": "ImageModeStatusReporting"}]}]}

    with (created(openshift, f"/apis/{GROUP}/machineconfigpools", pool),
          created(openshift, "/apis/config.openshift.io/v1/featuregates", gates) as gate):
        openshift.request("PATCH", f"{gate}/status", {"status": enabled})
        host.controller.automatic = ("drain",)
        host.controller.set_desired(config, image)
        with host.service() as service:
            conditions = node.wait_for(**dict.fromkeys(
                ["UpdatePrepared", "ImagePulledFromRegistry", "UpdateExecuted", "AppliedFiles",
                 "AppliedOSImage", "RebootedNode", "Resumed"], "True"))
            assert "AppliedFilesAndOS" not in conditions and node.read()["spec"]["pool"] == {"name": "own"}
            host.controller.answer(f"uncordon-{config}")
            node.wait_for(Updated="True")
            wait_for_event(openshift, host.name, "NodeDone")

            pool["metadata"]["name"] = "too"
            with created(openshift, f"/apis/{GROUP}/machineconfigpools", pool):
                cached = f"/apis/{GROUP}/machineconfigpools?resourceVersion=0"
                wait_for(lambda: '"too"' in json.dumps(openshift.request("GET", cached)), "the cache")
                host.controller.set_desired("absent")
                service.wait_for(lambda: "both pool own and pool too" in service.log(), "the warning")
                node.wait_for_problem("ConfigNotFound")
            assert node.read()["spec"]["pool"] == {"name": "own"}

    # This schema drops configImage, which must not lead to writing it again and again.
    assert node.writes() < 30
    namespaces = {each["reason"]: each["metadata"]["namespace"] for each in events_of(openshift, host.name)}
    assert [reason for reason in namespaces if "Up" in reason] == [
        "OSUpdateStarted", "InClusterUpgrade", "OSUpdateStaged", "OSUpgradeApplied"]
    assert [reason for reason, space in namespaces.items() if space == "default"] == ["OSUpdateStaged"]


def test_the_schema_takes_pinned_sets_and_differences_of_any_size(openshift):
    node = ConfigNode(openshift, "extremes")
    spec = {"node": {"name": "extremes"}, "pool": {"name": "a"}, "configVersion": {"desired": "a"}}
    manifest = {"apiVersion": GROUP, "kind": "MachineConfigNode", "metadata": {"name": "extremes"},
                "spec": spec}
    program = binary().parent / "tests/unit/print-status-patch"

    def report(count, generation):
        """Writes until nothing is left to write."""
        for _ in range(3):
            patch = subprocess.run([program, str(count), str(generation)], input=json.dumps(node.read()),
                                   stdout=subprocess.PIPE, text=True, check=True, env=environment()).stdout
            if not patch:
                return node.read()["status"]
            openshift.request("PATCH", f"{node.path}/status", json.loads(patch))
        raise AssertionError("the writes do not end")

    with created(openshift, CONFIG_NODES, manifest):
        openshift.request("PATCH", f"{node.path}/status", {"status": {"observedGeneration": 2}})
        status = report(150, 5)
        assert (len(status["pinnedImageSets"]), len(status["irreconcilableChanges"])) == (100, 32)
        assert len(status["irreconcilableChanges"][0]["diff"]) == 4096 and status["observedGeneration"] == 2
        assert node.conditions()["PinnedImageSetsDegraded"]["reason"] == "PrefetchFailed"

        assert [each["desiredGeneration"] for each in report(2, 1)["pinnedImageSets"]] == [1, 1]
        assert not {"pinnedImageSets", "irreconcilableChanges"} & set(report(0, 1))
