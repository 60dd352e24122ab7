"""The kubelet's configuration, from FeatureGate, KubeletConfig, Node and APIServer."""

import gzip
import itertools
import json
import re

import pytest
import yaml

from beds.agent import file, machine_config, snapshot, write_files, write_manifests
from beds.cluster_configs import (GROUP, KUBELET_CONF, cluster_object, feature_gate, files_of, gates_for,
                                  kubelet_config, kubelet_of, render)
from beds.kubelet import ACCEPTED, Kubelet
from beds.plain import entries, settle, source_of
from beds.process import CHECKOUT
from beds.release import cluster_version, controller_config

MOTD = machine_config("10-motd", role=None, files=[file("/etc/motd", "hello\n")])
GATES = feature_gate(gates_for(NodeLogQuery=True, MemoryQoS=False))
HEAD = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
SIZING = "/etc/node-sizing-enabled.env"
LOGGING = "/etc/systemd/system/kubelet.service.d/20-logging.conf"
KUBEADM_PATH = "/var/lib/kubelet/config.yaml"
KUBECONFIG = "apiVersion: v1\nkind: Config\nusers:\n- {name: node, user: {token: hunter2}}\n"


def supplying(text, **fields):
    return machine_config("zz-kubelet", files=[file(KUBELET_CONF, text, **fields)])


def setting(path):
    return f"[mcagent]\nkubelet-config={path}\n"


def tls(kind, **custom):
    return {"type": kind, kind.lower(): custom}


def test_nothing_is_generated_without_an_object_for_the_pool(agent):
    plain = render(agent, MOTD).json
    result = render(agent, MOTD, controller_config(clusterDNSIP="10.0.0.10"),
                    kubelet_config({"maxPods": 1}, pool="master"), feature_gate(gates_for(), name="other"))
    assert result.json == plain
    assert "KubeletConfig own: left out" in result.stderr and "FeatureGate other: ignored" in result.stderr


def test_all_kinds_give_one_file_and_none_displaces_another(agent):
    result = render(
        agent, MOTD, GATES, controller_config(clusterDNSIP="10.0.0.10"),
        cluster_object("Node", workerLatencyProfile="MediumUpdateAverageReaction", cgroupMode="v2"),
        cluster_object("APIServer", tlsSecurityProfile=tls("Modern")),
        kubelet_config({"maxPods": 400, "authentication": {"webhook": {"enabled": True}},
                        "systemReserved": {"memory": "2Gi", "pid": "100"}}, logLevel=0))

    assert kubelet_of(result).items() >= {
        **HEAD, "maxPods": 400, "podPidsLimit": 4096, "clusterDNS": ["10.0.0.10"], "failSwapOn": False,
        "featureGates": {"NodeLogQuery": True, "MemoryQoS": False}, "nodeStatusUpdateFrequency": "20s",
        "tlsMinVersion": "VersionTLS13", "systemReserved": {"pid": "100"},
        "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/kubelet-ca.crt"},
                           "anonymous": {"enabled": False}, "webhook": {"enabled": True}}}.items()
    files = files_of(result)
    assert files[SIZING].split() == ["NODE_SIZING_ENABLED=false", "SYSTEM_RESERVED_MEMORY=2Gi",
                                     "SYSTEM_RESERVED_CPU=500m", "SYSTEM_RESERVED_ES=1Gi"]
    assert files[LOGGING] == '[Service]\nEnvironment="KUBELET_LOG_LEVEL=0"\n'
    assert result.json["spec"]["kernelArguments"] == ["systemd.unified_cgroup_hierarchy=1",
                                                      'cgroup_no_v1="all"']


def test_roles_have_their_own_defaults_and_only_worker_a_latency_profile(agent):
    objects = (MOTD, cluster_object("Node", workerLatencyProfile="LowUpdateSlowReaction"),
               controller_config(infra={"status": {"controlPlaneTopology": "DualReplica"}}))
    keys = "failSwapOn", "nodeStatusUpdateFrequency", "shutdownGracePeriod", "systemReservedCgroup"
    found = {pool: list(map(kubelet_of(render(agent, *objects, pool=pool)).get, keys))
             for pool in ("worker", "edge", "master", "arbiter")}
    assert found == {"worker": [False, "1m0s", None, "/system.slice"], "master": [True, "10s", "1m30s", None],
                     "edge": [False, "10s", None, "/system.slice"], "arbiter": [True, "10s", None, None]}


def test_the_defaults_are_those_of_a_config_that_openshift_rendered(agent, upstream):
    def what_is_set(settings):
        kept = {key: what_is_set(value) if isinstance(value, dict) else value
                for key, value in settings.items() if key not in ("logging", "featureGates")}
        return {key: value for key, value in kept.items() if value not in ("0s", "", {})}

    for pool in "worker", "master":
        theirs = kubelet_of(agent.run("render", "--json", "--from", upstream / f"rendered/{pool}.json"))
        ours = kubelet_of(render(agent, GATES, controller_config(clusterDNSIP=theirs["clusterDNS"][0]),
                                 pool=pool))
        assert what_is_set(ours) == what_is_set(theirs)


def test_explicit_zeros_count(agent):
    zeros = {"rotateCertificates": False, "podPidsLimit": 0, "staticPodPath": "", "cpuCFSQuota": False,
             "enforceNodeAllocatable": []}
    unset = {"maxPods": None, "cgroupDriver": "", "featureGates": {}}
    settings = kubelet_of(render(agent, kubelet_config({**zeros, **unset})))
    assert settings.items() >= {**zeros, "maxPods": 250, "cgroupDriver": "systemd"}.items()
    assert "systemReservedCgroup" not in settings


@pytest.mark.parametrize("dump", [yaml.safe_dump, json.dumps], ids=["yaml", "json"])
def test_the_supplied_file_is_the_base_whatever_its_configs_name(agent, dump):
    base = {**HEAD, "maxPods": 9, "ofALaterRelease": 1, "featureGates": {"Own": True, "MemoryQoS": True}}
    result = render(agent, supplying(dump(base), mode=0o600), GATES, kubelet_config({"maxPods": 10}))
    assert kubelet_of(result) == {**base, "maxPods": 10,
                                  "featureGates": {"Own": True, "MemoryQoS": False, "NodeLogQuery": True}}
    assert [entry["mode"] for entry in entries(result.json["spec"], "storage", "files")] == [0o600]


def test_a_supplied_link_leads_to_the_base_or_is_refused(agent):
    link = machine_config("10-link", links=[{"path": KUBELET_CONF, "target": "../site.yaml"}])
    target = machine_config("20-base", files=[file("/etc/site.yaml", json.dumps({**HEAD, "maxPods": 9}))])
    own = kubelet_config({"podPidsLimit": 1})
    assert kubelet_of(render(agent, link, target, own)) == {**HEAD, "maxPods": 9, "podPidsLimit": 1}
    assert "leads to no file of the config" in render(agent, link, own, expect=1).stderr


def test_a_compressed_base_is_decoded_and_drop_ins_gather_under_their_unit(agent):
    base = supplying(gzip.compress(yaml.safe_dump({**HEAD, "maxPods": 9}).encode()))
    entries(base["spec"], "storage", "files")[0]["contents"]["compression"] = "gzip"
    dropins = [machine_config(name, units=[{"name": "kubelet.service", "dropins": [
        {"name": f"{name}.conf", "contents": "[Service]\n"}]}]) for name in ("10-a", "30-b")]

    settle(agent, source_of(agent, base, *dropins, kubelet_config({"podPidsLimit": 1}, logLevel=2)))

    written = yaml.safe_load((agent.root / KUBELET_CONF[1:]).read_text())
    assert written == {**HEAD, "maxPods": 9, "podPidsLimit": 1}
    assert sorted(path.name for path in (agent.root / "etc/systemd/system/kubelet.service.d").iterdir()) == [
        "10-a.conf", "20-logging.conf", "30-b.conf"]


@pytest.mark.parametrize("text, files", [("# own", []), ("", []), ("# own", [file(LOGGING, "# own")])],
                         ids=["other text", "removed", "as a file too"])
def test_the_log_level_wins_over_a_supplied_drop_in_of_its_name(agent, text, files):
    dropins = [{"name": "20-logging.conf", "contents": text}, {"name": "30-own.conf", "contents": "# stays"}]
    own = machine_config("zz-own", files=files, units=[{"name": "kubelet.service", "dropins": dropins}])
    source = source_of(agent, own, kubelet_config(logLevel=4))

    settle(agent, source)
    written = agent.root / LOGGING[1:]
    assert "KUBELET_LOG_LEVEL=4" in written.read_text()
    assert written.with_name("30-own.conf").read_text() == "# stays"

    parts = agent.run("render", "--explain", "--json", "--from", source).json["parts"]
    part, = (each for each in parts if each["name"] == "kubelet.service.d/20-logging.conf")
    assert [[each["object"] for each in part[side]] for side in ("from", "overrides")] == [
        ["KubeletConfig own"], ["MachineConfig zz-own"]]


def test_the_gates_are_those_of_the_releases_version(agent):
    gates = feature_gate(gates_for("4.21.0", Old=True), gates_for("4.22.0", New=True))
    result = render(agent, gates, cluster_version(desired={"version": "4.22.0"}))
    assert kubelet_of(result)["featureGates"] == {"New": True}


def test_a_kubeletconfigs_tls_profile_beats_the_api_servers(agent):
    server = cluster_object("APIServer", tlsSecurityProfile=tls("Old"))
    old = kubelet_of(render(agent, server))
    assert (old["tlsMinVersion"], len(old["tlsCipherSuites"])) == ("VersionTLS10", 21)

    custom = tls("Custom", minTLSVersion="VersionTLS11", ciphers=["DHE-RSA-AES128-SHA", "AES128-SHA"])
    result = render(agent, server, kubelet_config(tlsSecurityProfile=custom))
    assert kubelet_of(result).items() >= {"tlsMinVersion": "VersionTLS11",
                                          "tlsCipherSuites": ["TLS_RSA_WITH_AES_128_CBC_SHA"]}.items()
    assert "DHE-RSA-AES128-SHA is left out" in result.stderr


def test_an_api_server_with_no_profile_does_not_weaken_the_supplied_file(agent):
    server = cluster_object("APIServer", audit={"profile": "Default"})
    for own, version in ("tlsMinVersion: VersionTLS13", "VersionTLS13"), ("", "VersionTLS12"):
        result = render(agent, server, supplying(f"kind: KubeletConfiguration\n{own}"))
        assert kubelet_of(result)["tlsMinVersion"] == version


@pytest.mark.parametrize("objects, words", [
    *(([kubelet_config({field: value})], f"kubeletConfig.{field}") for field, value in [
        ("featureGates", {"A": True}), ("cgroupDriver", "cgroupfs"), ("clusterDNS", ["10.0.0.1"]),
        ("clusterDomain", "a"), ("failSwapOn", False), ("memorySwap", {"swapBehavior": "LimitedSwap"}),
        ("staticPodPath", "/a"), ("maxPods", "10"), ("maxPods", 2**31), ("syncFrequency", "10"),
        ("evictionHard", {"nodefs.available": 5}), ("authentication", {"anonymous": {"enabled": "no"}}),
        ("reservedMemory", [1]), ("systemReserved", {"cpu": "1\nA=b"})]),
    ([kubelet_config({"staticPodPath": ""}, pool="master")], "staticPodPath"),
    ([kubelet_config({"systemCgroups": "/other"})], "systemReservedCgroup"),
    ([kubelet_config(logLevel=11)], "logLevel"),
    ([kubelet_config({"systemReserved": {"cpu": "1"}}, autoSizingReserved=True)], "autoSizingReserved"),
    ([kubelet_config(tlsSecurityProfile=tls("Custom"))], "minTLSVersion"),
    ([kubelet_config(tlsSecurityProfile=tls("Custom", minTLSVersion="VersionTLS12", ciphers=["A"]))],
     "ciphers"),
    ([kubelet_config(name="a"), kubelet_config(name="b")], "KubeletConfig a; a pool takes one"),
    ([cluster_object("APIServer", tlsSecurityProfile=tls("Newest"))], "Modern, Intermediate"),
    ([cluster_object("Node", workerLatencyProfile="Slow")], "workerLatencyProfile"),
    ([cluster_object("Node", cgroupMode="v1")], "cgroupMode"),
    ([cluster_object("FeatureGate", featureSet="TechPreviewNoUpgrade")], "status.featureGates is empty"),
    ([feature_gate(gates_for("1"), gates_for("2"))], "2 entries"),
    ([GATES, cluster_version(desired={"version": "5.0.0"})], "5.0.0"),
    ([GATES, supplying(KUBECONFIG)], "kubelet-config"),
    ([GATES, supplying("a: [")], "KubeletConfiguration"),
])
def test_a_fault_is_refused_at_its_line(agent, objects, words):
    pool = "master" if "/master" in str(objects) else "worker"
    result = render(agent, MOTD, *objects, pool=pool, expect=1)
    assert re.search(rf"50-test\.yaml:\d+: .*{re.escape(words)}", result.stderr), result.stderr
    assert result.stdout == "" and "hunter2" not in result.stderr


def test_two_featuregates_that_differ_are_refused_with_both_files(agent, manifests):
    write_manifests(manifests / "a.yaml", MOTD, GATES)
    write_manifests(manifests / "b.yaml", feature_gate(gates_for(Other=True)))
    assert re.search(r"b\.yaml:\d+: .*a\.yaml:\d+", agent.run("render", "--from", manifests, expect=1).stderr)


def test_any_order_of_arrival_leaves_the_host_as_an_install_with_all_would(agent):
    changed_gates = feature_gate(gates_for(MemoryQoS=True))
    own = kubelet_config({"maxPods": 400})
    installed = render(agent, MOTD, changed_gates, own)
    assert kubelet_of(installed).items() >= {"maxPods": 400, "featureGates": {"MemoryQoS": True}}.items()

    for first, second in itertools.permutations([GATES, own]):
        for objects in [first], [first, second], [own, changed_gates]:
            result = settle(agent, source_of(agent, MOTD, *objects))
        assert result.json["current"]["config"] == installed.json["metadata"]["name"]
        assert (agent.root / KUBELET_CONF[1:]).read_text() == files_of(installed)[KUBELET_CONF]
        settle(agent, source_of(agent, MOTD))
        assert not (agent.root / KUBELET_CONF[1:]).exists()


def test_stamps_of_another_renderer_neither_block_nor_cause_an_update(agent):
    def stamped(version):
        annotations = {f"{GROUP}/generated-by-controller-version": version,
                       f"{GROUP}/generated-by-version": version}
        return [{**each, "metadata": {**each["metadata"], "annotations": annotations}}
                for each in (MOTD, GATES, kubelet_config({"maxPods": 400}), controller_config())]

    before = settle(agent, source_of(agent, *stamped("old"))).json
    after = agent.plan(source_of(agent, *stamped("new"))).json
    assert (after["state"], after["changes"], after["desired"]) == ("Done", [], before["current"])


def test_a_kubeadm_nodes_credentials_are_spared_and_a_setting_names_the_right_path(agent):
    write_files(agent.root, {KUBELET_CONF: KUBECONFIG})
    source = source_of(agent, MOTD, kubelet_config({"systemReserved": {"cpu": "1"}}))
    before = snapshot(agent.root)

    result = agent.apply(source, expect=1)
    assert result.codes == ["PathConflict"] and "kubelet-config" in result.output
    assert snapshot(agent.root) == before and "hunter2" not in result.output

    write_files(agent.root, {"etc/mcagent/mcagent.conf": setting(KUBEADM_PATH)})
    settle(agent, source)
    assert (agent.root / KUBELET_CONF[1:]).read_text() == KUBECONFIG
    assert yaml.safe_load((agent.root / KUBEADM_PATH[1:]).read_text())["systemReserved"] == {"cpu": "1"}


@pytest.mark.parametrize("files, links, path", [
    ({"mcagent.conf": setting("/etc/a")}, {}, "/etc/a"),
    ({"mcagent.conf": setting("/etc/a"), "mcagent.conf.d/1.conf": setting("/etc/b"),
      "mcagent.conf.d/2.conf": setting("/etc/c"), "mcagent.conf.d/3.off": setting("/etc/d")}, {}, "/etc/c"),
    ({"site/own": setting("/etc/a")}, {"mcagent.conf.d/1.conf": "../site/own"}, "/etc/a"),
    ({"mcagent.conf.d/1.conf": "[mcagent]\ndrift=repair\n"}, {}, "/etc/hosts-own"),
], ids=["main file", "last drop-in", "link", "other settings"])
def test_the_path_in_the_supplied_settings_wins_over_the_hosts(agent, files, links, path):
    write_files(agent.root, {"etc/mcagent/mcagent.conf.d/9.conf": setting("/etc/hosts-own")})
    config = machine_config(
        "10-settings", files=[file(f"/etc/mcagent/{name}", text) for name, text in files.items()],
        links=[{"path": f"/etc/mcagent/{name}", "target": target} for name, target in links.items()])
    assert kubelet_of(render(agent, config, kubelet_config({"maxPods": 7})), path)["maxPods"] == 7


def test_one_update_brings_the_setting_and_the_file_at_its_path(agent):
    write_files(agent.root, {KUBELET_CONF: KUBECONFIG})
    config = machine_config("10-settings", files=[file("/etc/mcagent/mcagent.conf", setting(KUBEADM_PATH))])
    settle(agent, source_of(agent, config, kubelet_config({"maxPods": 7})))
    assert "maxPods: 7" in (agent.root / KUBEADM_PATH[1:]).read_text()


@pytest.fixture
def kubelet(tmp_path):
    return Kubelet(tmp_path / "kubelet")


@pytest.mark.slow
def test_the_real_kubelet_loads_what_is_rendered_and_rejects_what_is_not(agent, kubelet):
    own = {"maxPods": 417, "podPidsLimit": 0, "reservedSystemCPUs": "0", "memoryThrottlingFactor": 0.7,
           "evictionSoft": {"memory.available": "5%"}, "evictionSoftGracePeriod": {"memory.available": "1m"}}
    full = files_of(render(agent, GATES, kubelet_config(own), controller_config(clusterDNSIP="10.0.0.10"),
                           cluster_object("APIServer", tlsSecurityProfile=tls("Old"))))[KUBELET_CONF]
    log = kubelet.load(full)
    assert ACCEPTED in log and "strict decoding" not in log, log
    assert re.search(r'(?i)maxPods"?: ?417', log) and re.search(r'(?i)podPidsLimit"?: ?0\b', log)

    for pool in "worker", "master":
        log = kubelet.load(files_of(render(agent, cluster_object("Node"), pool=pool))[KUBELET_CONF])
        assert ACCEPTED in log and "strict decoding" not in log, log

    for good, bad in ("maxPods: 417", "maxPods: -1"), ("TLS_RSA_WITH_3DES", "TLS_RSA_WITH_4DES"):
        log = kubelet.load(full.replace(good, bad))
        assert ACCEPTED not in log
        assert re.search("invalid configuration: maxPods|4DES.* not supported", log), log


@pytest.mark.slow
def test_the_real_kubelet_knows_each_field_that_we_do_and_its_type(kubelet):
    samples = {"boolean": True, "integer": 1, "long": 2**40, "number": 0.5, "string": "2030-01-01T00:00:00Z",
               "duration": "1s", "interval": "1s", "strings": ["a"], "string_map": {"a": "b"}, "map": {}}
    tables = re.findall(r"const (\w+)_fields\[\] = \{(.*?)NULL",
                        (CHECKOUT / "policy/render/kubelet-fields.c").read_text(), re.S)
    types = {path: kind for kind, table in tables for path in re.findall(r'"(.*?)"', table)}

    def sample(path):
        below = {key.removeprefix(path + "."): sample(key) for key in types if key.rpartition(".")[0] == path}
        return {**samples, "object": below, "objects": [below]}[types.get(path, "object")]

    everything = {**sample(""), **HEAD}
    assert len(everything) > 120
    everything["logging"]["format"] = "text"
    log = kubelet.load(json.dumps(everything))
    assert "failed to validate" in log and "strict decoding" not in log, log
    assert "strict decoding" in kubelet.load(json.dumps({**everything, "maxPod": 1}))
