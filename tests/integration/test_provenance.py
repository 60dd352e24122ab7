"""What a render says of its inputs: which gave what, and which it did not take."""

import re

import pytest

from beds.agent import API_VERSION, ROLE_LABEL, file, machine_config, write_files, write_manifests
from beds.cluster_configs import (KUBELET_CONF, cluster_object, feature_gate, gates_for, kubelet_config,
                                  os_config, render)
from beds.images import Stream, os_image_stream

OS, PINNED, EXTENSIONS = (f"registry.invalid/os@sha256:{digit * 64}" for digit in "abc")
MOTD = machine_config("10-motd", files=[file("/etc/motd", "hello\n")])


@pytest.fixture
def site(manifests):
    write_manifests(manifests / "base.yaml", machine_config(
        "10-base", kernelArguments=["nosmt iscsi_password=hunter2"], kernelType="realtime",
        files=[file("/etc/motd", "hunter2"), file("/etc/a", ""),
               file(KUBELET_CONF, "kind: KubeletConfiguration")],
        units=[{"name": "a.service", "contents": "# hunter2",
                "dropins": [{"name": "a.conf", "contents": "#"}]}],
        users=[{"name": "core", "passwordHash": "hunter2", "sshAuthorizedKeys": ["hunter2"]}]))
    write_manifests(manifests / "site.yaml", machine_config(
        "20-site", osImageURL=PINNED, kernelType="64k-pages", extensions=["usbguard"],
        files=[{"path": "/etc/motd", "contents": {"source": "data:,hunter2"}}],
        links=[{"path": "/etc/a", "target": "b"}], units=[{"name": "a.service", "enabled": True}],
        users=[{"name": "core", "sshAuthorizedKeys": ["b"]}]))
    write_manifests(manifests / "cluster.yaml", feature_gate(gates_for()), kubelet_config({"maxPods": 1}),
                    os_image_stream(Stream("nine", OS, EXTENSIONS)))
    return manifests


def test_explain_names_who_gave_each_part_and_whom_it_overrode(agent, site):
    result = agent.run("render", "--explain", "--json", "--from", site)

    def told(sources):
        return [" ".join([source["object"].split()[1], *source.get("fields", [])]) for source in sources]

    assert result.json["config"] == agent.run("render", "--json", "--from", site).json["metadata"]["name"]
    assert {(part["kind"], part["name"]): (told(part["from"]), told(part["overrides"]))
            for part in result.json["parts"]} == {
        ("image", PINNED): (["20-site"], ["cluster"]),
        ("extensionsImage", EXTENSIONS): (["cluster"], []),
        ("kernelType", "64k-pages"): (["20-site"], ["10-base"]),
        ("kernelArgument", "nosmt"): (["10-base"], []),
        ("kernelArgument", "iscsi_password=..."): (["10-base"], []),
        ("extension", "usbguard"): (["20-site"], []),
        ("file", "/etc/motd"): (["20-site contents", "10-base mode"], ["10-base contents"]),
        ("link", "/etc/a"): (["20-site target"], ["10-base mode contents"]),
        ("file", KUBELET_CONF): (["own", "cluster"], ["10-base mode contents"]),
        ("unit", "a.service"): (["20-site enabled", "10-base contents"], []),
        ("dropin", "a.service.d/a.conf"): (["10-base contents"], []),
        ("user", "core"): (["20-site sshAuthorizedKeys", "10-base passwordHash sshAuthorizedKeys"], []),
    }
    motd = next(part for part in result.json["parts"] if part["name"] == "/etc/motd")["from"][0]
    assert motd["file"] == str(site / "site.yaml")
    assert "path: /etc/motd" in (site / "site.yaml").read_text().splitlines()[motd["line"] - 1]
    assert "hunter2" not in result.output


def test_explain_names_a_layered_image_and_does_not_wait_for_one(agent, site):
    for published, told in (None, []), (OS, [(OS, "MachineOSConfig worker")]):
        write_manifests(site / "layered.yaml", os_config(published))
        result = agent.run("render", "--explain", "--json", "--os-backend", "none", "--from", site)
        assert [(part["name"], part["from"][0]["object"])
                for part in result.json["parts"] if part["kind"] == "layeredImage"] == told


def test_explain_prints_the_same_for_people(agent, site):
    result = agent.run("render", "--explain", "--from", site)
    assert re.search(r"^file /etc/motd\n"
                     r"  from      .*site.yaml:\d+: MachineConfig 20-site \(contents\)\n"
                     r"  from      .*base.yaml:\d+: MachineConfig 10-base \(mode\)\n"
                     r"  overrides .*base.yaml:\d+: MachineConfig 10-base \(contents\)\n",
                     result.stdout, re.M)
    assert "hunter2" not in result.output


def test_explain_explains_no_render_that_failed(agent, site):
    write_manifests(site / "bad.yaml", machine_config("30-bad", kernelType="fast"))
    assert agent.run("render", "--explain", "--json", "--from", site, expect=1).codes == ["InvalidConfig"]
    for words in ["--once"], ["render", "--format=ignition"], ["render", "--output", site / "out"]:
        agent.run(*words, "--explain", "--from", site, expect=2)


@pytest.mark.parametrize("version, kind, status, words", [
    ("config.openshift.io/v1", "FeatureGates", 0, "did you mean FeatureGate?"),
    ("config.openshift.io/v1", "apiserver", 0, "did you mean APIServer?"),
    ("config.openshift.io/v1", "ClusterImagePolciy", 0, "did you mean ClusterImagePolicy?"),
    ("config.openshift.io/v1alpha1", "ClusterImagePolicy", 0, "did you mean config.openshift.io/v1?"),
    ("machineconfig.openshift.io/v1", "KubeletConfig", 0, f"did you mean {API_VERSION}?"),
    ("apps/v1", "Deployment", 0, "skipped; this kind is not read\n"),
    (API_VERSION, "KubletConfig", 1, "write KubeletConfig "),
])
def test_a_document_that_is_not_taken_is_reported_by_line(agent, manifests, version, kind, status, words):
    write_manifests(manifests / "a.yaml", MOTD)
    write_files(manifests, {"b.yaml": f"kind: List\nitems:\n- {{apiVersion: {version}, kind: {kind}}}\n"})
    result = agent.run("render", "--from", manifests, expect=status)
    assert f"b.yaml:3: {kind}: " in result.stderr and words in result.stderr


def test_a_misspelt_field_gets_a_suggestion(agent):
    pool = {"kind": "MachineConfigPool", "metadata": {"name": "worker"},
            "spec": {"pasued": True, "machineConfigSelector": {"matchLabels": {ROLE_LABEL: "worker"}}}}
    result = render(agent, machine_config("a", kernelArgument=["a"], files=[{"path": "/etc/a", "mdoe": 1}]),
                    kubelet_config({"maxpods": 1, "authentication": {"anonymus": {}}}, logLevl=1),
                    cluster_object("Node", workerLatencyProfil="Default", unheardOf=1), pool)
    assert set(re.findall(r"yaml:\d+: .*did you mean (.*)\?", result.stderr)) == {
        "kernelArguments", "mode", "maxPods", "authentication.anonymous", "logLevel", "workerLatencyProfile",
        "paused"}


STREAMS = ("status: {defaultStream: a, availableStreams: [{name: a, osImage: r.invalid/a}, "
           "{name: b, osImage: r.invalid/b}]}")
WORKERS = f"machineConfigSelector: {{matchLabels: {{{ROLE_LABEL}: worker}}}}"


def flow(kind, rest, name="cluster", metadata=""):
    return f"{{kind: {kind}, metadata: {{name: {name}, {metadata}}}, {rest}}}"


def pool(spec, name="worker"):
    return flow("MachineConfigPool", f"spec: {{{spec}}}", name)


def expression(text):
    return pool(f"machineConfigSelector: {{matchExpressions: [{{key: a, {text}}}]}}")


@pytest.mark.parametrize("document, status, words", [
    (pool(f"{WORKERS}, osImageStream: b"), 1, "spec.osImageStream is a string"),
    (pool(f"{WORKERS}, osImageStream: {{nmae: b}}"), 0, "did you mean name?"),
    (pool(f"{WORKERS}, Paused: true"), 0, "did you mean paused?"),
    (pool(f"{WORKERS}, paused: 'false'"), 0, "spec.paused is a string"),
    (pool("paused: true", "wroker"), 0, "did you mean worker?"),
    (pool("machineConfigSelector: {matchLabels: {a: true}}"), 1, "put it in quotes"),
    (expression("operator: NotIn"), 1, "needs values"),
    (expression("operator: DoesNotExist, values: [b]"), 1, "takes no values"),
    (flow("OSImageStream", f"spec: {{defaultStrem: b}}, {STREAMS}"), 0, "did you mean defaultStream?"),
    (flow("OSImageStream", STREAMS.replace("defaultStream", "defaultSteam")), 1, "mean defaultStream?"),
    (flow("OSImageStream", STREAMS.replace("/a", "/a, osExtensionImage: e")), 0, "mean osExtensionsImage?"),
    (flow("KubeletConfig", "spec: {machineConfigPoolSelecter: {}}"), 0, "mean machineConfigPoolSelector?"),
    (flow("ContainerRuntimeConfig", "sepc: {}"), 0, "did you mean spec?"),
    (flow("FeatureGate", "staus: {}"), 1, "did you mean status?"),
    (flow("APIServer", "spec: {tlsSecurityProfile: {modern: {}}}"), 0, "write type: Modern"),
    (flow("MachineConfig", "spec: {}", metadata="lables: {}"), 0, "did you mean labels?"),
    (flow("MachineConfig", "spec: {}", metadata=f"labels: {{{ROLE_LABEL}s: master}}"), 0, "gives no role"),
    (flow("MachineOSConfig", "spec: {machineConfigPool: {name: worker}}, status: {currentImagePulSpec: a}"),
     0, "did you mean currentImagePullSpec?"),
    (flow("MachineOSBuild", "spec: {machineOSConfig: {name: other}}") + "\n---\n"
     + flow("MachineOSConfig", "spec: {machineConfigPool: {name: worker}}"), 0, "no MachineOSConfig"),
    (flow("ControllerConfig", "spec: {clusterDNSIP: dns}") + "\n---\n" + flow("Node", "spec: {}"),
     1, "no IP address"),
    ("{kind: List, items: {kind: MachineConfig}}", 1, "items is no list"),
    ("{kind: List, itmes: []}", 0, "has no items"),
])
def test_no_slip_that_changes_the_outcome_passes_in_silence(agent, manifests, document, status, words):
    write_manifests(manifests / "a.yaml", machine_config("50-motd"))
    write_files(manifests, {"b.yaml": document})
    result = agent.run("render", "--os-backend", "none", "--from", manifests, expect=status)
    assert re.search(rf"b\.yaml:1: .*{re.escape(words)}", result.stderr), result.stderr
