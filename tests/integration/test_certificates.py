"""The files that follow the ControllerConfig, and the rotation of the API server's CA."""

import itertools
import json
import signal
import stat

import pytest
import yaml

from beds.agent import Agent, file, machine_config, make_tree, snapshot, write_files, write_manifests
from beds.certificates import Authority
from beds.controller_config import ControllerConfig, encode
from beds.intercept import KILL, PROCEED, interceptor_fixture  # noqa: F401
from beds.kube import GROUP, PREFIX
from beds.kube_host import DRAINING_FILE, Host
from beds.node_policy import definition
from beds.plain import changes
from beds.reports import ConfigNode, Metrics, wait_for_event

KUBELET_CA = "/etc/kubernetes/kubelet-ca.crt"
CLOUD_CA = "/etc/kubernetes/static-pod-resources/configmaps/cloud-config/ca-bundle.pem"
PULL_SECRET = "/etc/mco/internal-registry-pull-secret.json"
REGISTRIES = "/etc/docker/certs.d"
KUBECONFIGS = "/etc/kubernetes/kubeconfig", "/var/lib/kubelet/kubeconfig"
ROTATION = "/var/lib/mcagent/rotation.crt"
OBSERVED = "lastObservedServerCAAnnotation"
SYNCED = "lastSyncedControllerConfigResourceVersion"


def bundle(**registries):
    return [{"file": name, "data": encode(text)} for name, text in registries.items()]


def write(agent, expect=0, **order):
    """Runs the writer as the service does."""
    return agent.run("--step=certificates", stdin=json.dumps(order), expect=expect)


def registry_files(root):
    top = root / REGISTRIES[1:]
    return {str(path.relative_to(top)): path.read_text() for path in top.rglob("*") if path.is_file()}


@pytest.fixture
def operator(cluster):
    with ControllerConfig(cluster) as config:
        yield config


def create_stale_config(host):
    return host.create_config("stale", file(KUBELET_CA, "stale"), file(DRAINING_FILE, "a"))


def wait_for_sync(host, version):
    return host.controller.wait_for(lambda node: node[SYNCED] == version, "the certificates")


def test_certificates_arrive_while_an_update_waits_and_no_config_undoes_them(host, operator):
    host.write_kubeconfig(host.cluster.kubeconfig(user=host.cluster.kubelet_user(host.name)))
    secret = '{"auths": {"very-secret": {}}}'
    with host.service() as service:
        wait_for_sync(host, operator.change())
        host.agent.run("pause")
        host.controller.set_desired(create_stale_config(host))
        host.controller.wait_for_state("Working")
        wait_for_sync(host, operator.change(kubeAPIServerServingCAData=encode("second"),
                                            internalRegistryPullSecret=encode(secret),
                                            imageRegistryBundleData=bundle(**{"inner..5000": "inner"})))
        assert [host.read(path) for path in (KUBELET_CA, CLOUD_CA, PULL_SECRET, DRAINING_FILE)] == [
            "second\n", "\n", secret + "\n", None]
        assert stat.S_IMODE((host.agent.root / PULL_SECRET[1:]).stat().st_mode) == 0o600
        assert registry_files(host.agent.root) == {"inner:5000/ca.crt": "inner"}

        host.agent.run("resume")
        host.controller.wait_until_settled()
        host.settle_on(host.create_config("without"))
        assert "Degraded" not in host.controller.values("state")

        # One bad entry holds up neither the others nor an update.
        operator.change(imageRegistryBundleData=bundle(**{"a/b": "bad", "outer": "outer"}))
        assert '"a/b" is not HOST' in host.controller.wait_for_state("Degraded")["reason"]
        assert registry_files(host.agent.root) == {"outer/ca.crt": "outer"}
        host.controller.set_desired(last := host.create_config("last"))
        assert host.controller.wait_for(lambda node: node["currentConfig"] == last)["state"] == "Degraded"
        wait_for_sync(host, operator.change(imageRegistryBundleData=None))
        host.controller.wait_until_settled()

        (host.agent.root / PULL_SECRET[1:]).unlink()
        service.process.send_signal(signal.SIGHUP)
        service.wait_for(lambda: host.read(PULL_SECRET), "the lost file")
    assert service.log().count(f"wrote {KUBELET_CA}") == 2 and host.read(KUBELET_CA) == "second\n"
    assert "very-secret" not in service.log()


def test_a_problem_outlasts_a_restart_but_not_its_cause(host, operator):
    with host.settled_service():
        operator.change("true")
        host.controller.wait_for_state("Degraded")
    states = host.controller.values("state")

    with host.service() as service:
        service.wait_for(lambda: "syncing the certificates failed" in service.log(), "the first attempt")
        host.controller.set_desired(new := host.create_config("new"))
        host.controller.wait_for(lambda node: node["currentConfig"] == new)
    assert host.controller.values("state") == states

    operator.change("false")
    with host.service():
        host.controller.wait_until_settled()


def test_certificates_are_in_the_deployment_that_an_update_boots(host, operator, sysroot):
    host = Host(host.cluster, host.controller, Agent(sysroot.path))
    host.backend = "ostree"
    installed = sysroot.default
    with host.service() as service:
        wait_for_sync(host, operator.change(imageRegistryBundleUserData=bundle(mine="mine")))
        host.settle_on(create_stale_config(host))
    assert sysroot.default != installed
    assert (sysroot.default / KUBELET_CA[1:]).read_text() == "first\n"
    assert registry_files(sysroot.default) == {"mine/ca.crt": "mine"}
    assert service.log().count(f"wrote {KUBELET_CA}") == 1


def test_only_what_the_agent_wrote_is_replaced_or_removed(agent, manifests):
    others = {"admin/ca.crt": "admin", "shared/ca.crt": "admin", "mixed/client.cert": "admin"}
    write_files(agent.root / REGISTRIES[1:], {**others, "upstream/ca.crt": "1"})
    source = write_manifests(manifests / "a.yaml",
                             machine_config("a", files=[file(f"{REGISTRIES}/config/ca.crt", "1")]))
    agent.apply(source)
    others["config/ca.crt"] = "1"

    for text in "1", "2":
        write(agent, imageRegistryBundleData=bundle(shared="loses", edited=text),
              imageRegistryBundleUserData=bundle(shared=text, mixed=text, upstream=text, config=text))
        ours = ("shared/cluster-ca.crt", "config/cluster-ca.crt", "mixed/ca.crt", "upstream/ca.crt",
                "edited/ca.crt")
        assert registry_files(agent.root) == {**others, **dict.fromkeys(ours, text)}

    write_files(agent.root / REGISTRIES[1:], {"edited/ca.crt": "admin"})
    write(agent)
    assert registry_files(agent.root) == {**others, "edited/ca.crt": "admin"}
    assert not (agent.root / REGISTRIES[1:] / "upstream").exists()
    assert changes(agent.plan(source)) == []


def test_a_ca_that_was_withdrawn_while_a_config_had_its_path_does_not_come_back(agent, manifests):
    def apply(*files):
        agent.apply(write_manifests(manifests / "a.yaml", machine_config("a", files=list(files))))

    write(agent, imageRegistryBundleData=bundle(inner="cluster"))
    apply(file(f"{REGISTRIES}/inner/ca.crt", "config"))
    write(agent)
    assert registry_files(agent.root) == {"inner/ca.crt": "config"}
    apply()
    write(agent)
    assert registry_files(agent.root) == {}


@pytest.mark.parametrize("found, left", [(0o644, 0o600), (0o640, 0o640)], ids=oct)
def test_a_pull_secret_that_everyone_can_read_becomes_private(agent, tree, found, left):
    write_files(tree, {PULL_SECRET: "{}\n"})
    (tree / PULL_SECRET[1:]).chmod(found)
    write(agent, internalRegistryPullSecret=encode("{}"))
    assert stat.S_IMODE((tree / PULL_SECRET[1:]).stat().st_mode) == left


def test_a_configs_copy_counts_only_until_something_newer_is_there(agent, manifests):
    def source(text, controller=True):
        config = machine_config("rendered-a", files=[file(KUBELET_CA, text)] if text else [])
        if controller:
            config["metadata"]["annotations"] = {PREFIX + "generated-by-controller-version": "1"}
        return write_manifests(manifests / "a.yaml", config)

    target = agent.root / KUBELET_CA[1:]
    for text in "one", "two":
        agent.apply(source(text))
        assert target.read_text() == text
    target.write_text("from machine-config-daemon")
    for text in "two", "three", None:
        assert changes(agent.apply(source(text))) == []
    assert target.read_text() == "from machine-config-daemon"

    agent.apply(source("with no controller", controller=False))
    assert target.read_text() == "with no controller"
    write(agent, kubeAPIServerServingCAData=encode("synced\n"))
    write(agent, kubeAPIServerServingCAData="")
    assert changes(agent.apply(source(None, controller=False))) == []
    assert target.read_text() == "synced\n"


def kubeconfig_trusting(pem):
    cluster = {"server": "https://a", "certificate-authority-data": encode(pem)}
    return {"clusters": [{"name": "a", "cluster": cluster}],
            "users": [{"name": "b", "user": {"token": "0123"}}], "current-context": "yes"}


def test_the_servers_ca_is_rotated_but_never_to_a_damaged_bundle(host, operator, tmp_path):
    old = host.cluster.ca_file.read_text()
    new = old + Authority(tmp_path / "next").pem
    write_files(host.agent.root, dict.fromkeys(KUBECONFIGS, yaml.safe_dump(kubeconfig_trusting(old))))
    kubelets = host.agent.root / KUBECONFIGS[1][1:]
    kubelets.chmod(0o600)

    def all_trust(pem):
        return all(yaml.safe_load(host.read(path)) == kubeconfig_trusting(pem) for path in KUBECONFIGS)

    host.cluster.define(definition(GROUP, "MachineConfigNode"))
    config_node, metrics = ConfigNode(host.cluster, host.name), Metrics(host.agent.root / "etc")
    operator.set_server_ca(new[:-100])
    with host.settled_service() as service:
        operator.change("true", kubeAPIServerServingCAData=encode("second"))
        node = host.controller.wait_for_state("Degraded")
        assert "certificate 2 is damaged" in node["reason"] and node[OBSERVED] == ""
        assert all_trust(old) and host.read(KUBELET_CA) == "second\n"
        config_node.wait_for_problem(node["reason"])
        metrics.wait_for('mcd_state{state="Degraded"')
        wait_for_event(host.cluster, host.name, "FailedCertificateSync", "is damaged")

        operator.set_server_ca(new)
        host.controller.wait_for(lambda node: node[OBSERVED] == "true" and node.settled)
        config_node.wait_for(Updated="True")
        metrics.wait_for('mcd_state{state="Done"')
        assert all_trust(new) and stat.S_IMODE(kubelets.stat().st_mode) == 0o600
        wait_for_sync(host, operator.change("true", kubeAPIServerServingCAData=encode("third")))
        assert service.log().count("have the API server's new CA") == 1
        assert wait_for_sync(host, operator.change("false"))[OBSERVED] == "false"


def test_a_rotation_that_the_operator_asks_for_no_longer_is_made_up_for(host, operator, tmp_path):
    bundles = list(itertools.accumulate(Authority(tmp_path / name).pem for name in "abc"))
    write_files(host.agent.root, {KUBECONFIGS[1]: yaml.safe_dump(kubeconfig_trusting(bundles[0]))})

    def trusted_after_sync(step):
        wait_for_sync(host, operator.change("false", kubeAPIServerServingCAData=encode(step)))
        return list(map(kubeconfig_trusting, bundles)).index(yaml.safe_load(host.read(KUBECONFIGS[1])))

    operator.set_server_ca(bundles[1])
    with host.settled_service():
        assert trusted_after_sync("first sight") == 0
    operator.set_server_ca(bundles[2])
    with host.service():
        assert trusted_after_sync("missed") == 2


def test_a_rotation_that_could_not_be_fetched_stays_owed(agent, tmp_path):
    old = Authority(tmp_path / "old").pem
    new = old + Authority(tmp_path / "new").pem
    write_files(agent.root, {KUBECONFIGS[1]: yaml.safe_dump(kubeconfig_trusting(old))})
    write(agent, rotate=True)
    write(agent, serverCA=new)
    assert yaml.safe_load((agent.root / KUBECONFIGS[1][1:]).read_text()) == kubeconfig_trusting(new)


def test_the_old_ca_goes_only_once_the_server_is_verified_without_it(host, operator, tmp_path):
    cluster, real = host.cluster, host.cluster.ca_file.read_text()
    wrong, coming = (Authority(tmp_path / name).pem for name in ("wrong", "coming"))
    write_files(host.agent.root, {KUBECONFIGS[1]: cluster.kubeconfig(user=cluster.kubelet_user(host.name))})
    host.kubeconfig = host.agent.root / KUBECONFIGS[1][1:]

    with host.settled_service() as service:
        for given, trusted in (wrong, f"{wrong}\n{real}"), (real + coming, real + coming):
            operator.set_server_ca(given, as_text=True)
            wait_for_sync(host, operator.change("true", kubeAPIServerServingCAData=encode(given)))
            [entry] = yaml.safe_load(host.read(KUBECONFIGS[1]))["clusters"]
            assert entry["cluster"]["certificate-authority-data"] == encode(trusted)
    assert service.log().count("keeps its old CAs too") == 1


def test_a_kill_at_any_write_leaves_whole_files_and_is_made_up_for(tmp_path, interceptor):
    old, new = (Authority(tmp_path / name).pem for name in ("old", "new"))
    order = tmp_path / "order"
    order.write_text(json.dumps({"serverCA": new, "rotate": True,
                                 "imageRegistryBundleData": bundle(kept="2", added="2")}))
    halfway = 0

    for point in itertools.count():
        agent = Agent(make_tree(tmp_path / f"tree-{point}"))
        write_files(agent.root, dict.fromkeys(KUBECONFIGS, yaml.safe_dump(kubeconfig_trusting(old))))
        write(agent, imageRegistryBundleData=bundle(kept="1", dropped="1"))
        renames = itertools.count()

        def judge(call):
            return KILL if call.startswith(("rename", "unlink")) and next(renames) == point else PROCEED

        def trusted():
            found = [yaml.safe_load((agent.root / path[1:]).read_text()) for path in KUBECONFIGS]
            # These kubeconfigs are of no use, so their server is never verified, and the old CA stays.
            versions = [kubeconfig_trusting(old), kubeconfig_trusting(f"{new}\n{old}")]
            return [versions.index(each) for each in found]

        command = ["sh", "-c", 'exec "$@" <"$0"', str(order), *agent.command("--step=certificates")]
        if interceptor.run(command, judge).returncode == 0:
            break
        begun = (agent.root / ROTATION[1:]).exists() or trusted() == [1, 1]
        assert begun or trusted() == [0, 0]
        halfway += trusted() == [1, 0]

        # By now the cluster has withdrawn all, and no longer speaks of a rotation.
        write(agent)
        assert trusted() == [begun, begun] and not (agent.root / ROTATION[1:]).exists()
        assert [name for name in registry_files(agent.root) if "/." not in name] == []
    assert halfway and trusted() == [1, 1]


def test_nothing_is_written_on_an_order_that_is_none(agent):
    before = snapshot(agent.root)
    assert "only the service starts it" in agent.run("--step=certificates", expect=1).stderr
    assert snapshot(agent.root) == before
