"""machine-config-daemon's command line."""

import json
import re
import subprocess
import threading
import urllib.request
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from beds.agent import binary, environment, file, machine_config, snapshot, write_files, write_manifests
from beds.kube import free_ports
from beds.openshift import CURRENT_CONFIG, FIRST_BOOT_FILE, INSTALL_COPY, KUBECONFIG, SEED, install, serve
from beds.plain import settle, source_of

DAEMON_SET_FLAGS = ["--payload-version=4.21.0", "--v=2", "--tls-cipher-suites=A,B",
                    "--tls-min-version=VersionTLS12"]
CONFIG = machine_config("rendered-worker-1", files=[file("/etc/motd", "hello")])


def run(*args):
    """With no --root. Each caller names a root mount, or asks for nothing that touches a host."""
    return subprocess.run([binary(), *args], capture_output=True, text=True, env=environment())


@pytest.fixture
def site(manifests):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=manifests)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_version_has_upstreams_form_among_klogs_flags(agent):
    result = agent.run("-v", "4", "--logtostderr", "version", "--log_file=x", "-v3", "--one-output=false")
    assert re.fullmatch(r"MachineConfigDaemon [\d.]+-mcagent\n", result.stdout)
    assert "--once-from VALUE" in agent.run("start", "--help").stdout


@pytest.mark.parametrize("words, message", [
    (["start", "--desired-configmap", "/config"], "--desired-configmap is HyperShift's mode"),
    (["start", "--node-nmae=a"], "no flag --node-nmae"),
    (["start", "--skip-reboot=maybe"], "--skip-reboot is true or false"),
    (["start", "--persist-nics"], "--persist-nics goes with another command"),
    (["start", "version"], "give one command"),
    (["start", "--kubeconfig=k", "--metrics-url=nonsense"], "metrics"),
    (["start", "--kubeconfig=k", "--kubelet-healthz-endpoint=ftp://a"], "not an HTTP URL"),
    (["start", "--root-mount=/nonexistent"], "--root-mount and --root differ"),
])
def test_wrong_usage_is_named(agent, tree, words, message):
    before = snapshot(tree)
    assert message in agent.run(*words, expect=2).stderr
    assert snapshot(tree) == before


def test_a_root_mount_is_a_tree_unless_it_is_running(tree):
    write_manifests(tree / "etc/given.yaml", CONFIG)
    words = ("start", "--root-mount", tree, "--once-from", "/etc/given.yaml")
    (tree / "run/systemd/system").mkdir(parents=True)
    refused = run(*words)
    assert refused.returncode == 2 and "is a running host" in refused.stderr
    assert not (tree / "etc/motd").exists()

    (tree / "run/systemd/system").rmdir()
    assert run(*words).returncode == 0
    assert (tree / "etc/motd").read_text() == "hello"


@pytest.mark.parametrize("by_url", [False, True], ids=["path", "URL"])
@pytest.mark.parametrize("document", [
    CONFIG["spec"]["config"], machine_config("50-motd", role="master", files=[file("/etc/motd", "hello")]),
], ids=["Ignition", "MachineConfig"])
def test_once_from_applies_either_kind_from_either_place(agent, tree, manifests, site, document, by_url):
    (manifests / "config").write_text(json.dumps(document))
    words = ("start", "--json", "--once-from", f"{site}/config" if by_url else manifests / "config")

    assert agent.run(*words, "--skip-reboot").json["state"] == "Working"
    assert (tree / "etc/motd").read_text() == "hello"
    assert agent.run(*words, "--skip-reboot=false").json["state"] == "Done"


def test_once_from_says_what_it_cannot_read(agent, tree, manifests, site):
    (manifests / "bad").write_text("{")
    before = snapshot(tree)
    for place, code, text in ((f"{site}/absent?token=hush", "SourceUnavailable", "404"),
                              ("http://", "SourceUnavailable", "not a URL"),
                              (manifests / "absent", "SourceUnavailable", "absent"),
                              (manifests / "bad", "InvalidManifest", "bad:")):
        result = agent.run("start", "--json", "--once-from", place, expect=1)
        assert result.codes == [code] and text in result.stdout and "hush" not in result.output
    assert snapshot(tree) == before


def test_what_the_config_server_adds_outlasts_the_clusters_own_config(agent, tree, manifests):
    (manifests / "worker.ign").write_text(json.dumps(serve(CONFIG)))
    for _ in range(2):
        agent.run("start", "--once-from", manifests / "worker.ign")
    assert not (tree / FIRST_BOOT_FILE).exists()

    assert settle(agent, source_of(agent, CONFIG)).json["changes"] == []
    assert all((tree / path).exists() for path in (INSTALL_COPY, KUBECONFIG, SEED, "etc/motd"))


@pytest.mark.parametrize("past", ["installed", "first-boot", "no-currentconfig", "updated-by-upstream"])
def test_once_from_does_not_strip_a_cluster_node_unasked(agent, tree, past):
    if past == "updated-by-upstream":
        settle(agent, source_of(agent, machine_config("rendered-worker-0")))
        write_files(tree, {CURRENT_CONFIG: json.dumps(CONFIG), "etc/motd": "hello"})
    else:
        install(tree, CONFIG)
    if past in ("first-boot", "no-currentconfig"):
        agent.run("firstboot-complete-machineconfig")
    if past == "no-currentconfig":
        (tree / CURRENT_CONFIG).unlink()

    words = ("start", "--json", "--once-from", source_of(agent, machine_config("50-small")))
    assert agent.run(*words, expect=1).codes == ["SourceConflict"]
    assert (tree / "etc/motd").exists()
    agent.run(*words, "--force")
    assert not (tree / "etc/motd").exists()


def test_persist_nics_does_not_finish_the_first_boot(agent, tree):
    install(tree, CONFIG)
    before = snapshot(tree)
    agent.run("firstboot-complete-machineconfig", "--persist-nics")
    assert snapshot(tree) == before


@pytest.mark.parametrize("by_environment", [True, False], ids=["KUBECONFIG", "the-kubelets"])
def test_start_follows_the_cluster_with_the_daemon_sets_flags(host, tree, by_environment):
    [port] = free_ports(1)
    variables = {"NODE_NAME": host.name, "KUBECONFIG": str(host.kubeconfig) if by_environment else ""}
    if not by_environment:
        write_files(tree, {"var/lib/kubelet/kubeconfig": host.kubeconfig.read_text()})

    with host.agent.service("start", *DAEMON_SET_FLAGS, f"--metrics-url=127.0.0.1:{port}",
                            "--kubelet-healthz-enabled=false", env=variables):
        host.settle_on(host.create_config("old"))
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{port}/metrics") as page:
            assert b"mcd_state{" in page.read()
    assert host.read() == "old"


def test_start_writes_the_node_as_the_kubelet(host, tree):
    certificate, key = host.cluster.issue_kubelet_certificate("another-node")
    user = {"client-certificate": str(certificate), "client-key": str(key)}
    write_files(tree, {"var/lib/kubelet/kubeconfig": host.cluster.kubeconfig(user=user)})
    host.controller.set_desired(host.create_config("old"))

    with host.agent.service("start", "--node-name", host.name, "--kubeconfig", host.kubeconfig) as daemon:
        daemon.wait_for(lambda: "another-node" in daemon.log(), "the refusal of that identity's write")
