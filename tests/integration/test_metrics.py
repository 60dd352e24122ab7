"""The metrics page and its listener. What each state does to the numbers is in unit/test-reports.c."""

import math
import random
import signal
import socket
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from beds.agent import Agent, file, machine_config, write_files, write_manifests
from beds.images import layer, os_tree, push_image
from beds.process import wait_for
from beds.relay import Relay
from beds.reports import Metrics
from beds.rpm_host import RpmHost

MIB = 1 << 20
DONE = 'mcd_state{state="Done",reason=""}'
MAX_CLIENTS = 8


def want(manifests, text, path="/etc/motd", **spec):
    write_manifests(manifests / "a.yaml", machine_config("a", files=[file(path, text)], **spec))


def test_the_page_follows_an_update_a_rollback_and_drift_and_totals_outlast_the_agent(agent, tree, manifests):
    metrics = Metrics(tree / "etc")
    write_files(tree, {"usr/lib/os-release": "ID=rhcos\nVERSION_ID=9\nOSTREE_VERSION='9.6.1'\n",
                       "etc/mcagent/health.d/check": '#!/bin/sh\n! grep -q bad "$MCAGENT_ROOT/etc/motd"\n'})
    (tree / "etc/mcagent/health.d/check").chmod(0o755)
    odd = '/etc/a "b\\'

    want(manifests, "good")
    with agent.service("--from", manifests):
        good = metrics.wait_for("mcagent_updates_total")
        assert good[DONE] > 1e9 and good['mcagent_phase{phase="idle"}'] == 1
        assert good['mcd_host_os_and_version{os="RHCOS",version="9.6.1"}'] == 1
        config = agent.status()["current"]["config"]
        assert f'mcd_update_state{{config="MachineConfig: {config}",err=""}}' in good
        assert good["mcagent_outage_seconds_total"] == good["mcagent_last_outage_seconds"] > 0
        assert "mcd_kubelet_state" not in good

        want(manifests, "bad")
        bad = metrics.wait_for('mcd_state{state="Degraded",reason="TargetHeld')
        assert [name.partition("{")[0] for name in bad].count("mcd_state") == 1
        assert bad["mcagent_rollbacks_total"] == 1 and bad["mcagent_current_outage_seconds"] == 0
        assert bad["mcagent_outage_seconds_total"] > good["mcagent_outage_seconds_total"]

    with agent.service("--from", manifests):
        again = metrics.wait_for("mcd_state")
        assert all(again[name] == bad[name] for name in bad if name.startswith("mcagent_"))

        want(manifests, "odd", odd)
        assert metrics.wait_for("mcagent_updates_total", 2)["mcd_config_drift"] == 0
        wait_for(lambda: write_files(tree, {odd: "edited"}) or metrics.samples()["mcd_config_drift"], "drift")
        assert 'a \\"b\\\\' in metrics.page()
        assert metrics.complaints() == ["mcd_pivot_errors_total"]


def test_the_page_shows_a_pull_and_its_failures(sysroot, registry, manifests):
    metrics = Metrics(sysroot.etc)
    big = layer({**os_tree("2"), "usr/big": random.Random(0).randbytes(3 * MIB)})
    image = push_image(registry, "os", [big])
    with Relay(registry.port) as relay:
        sysroot.allow_http(relay.host)
        want(manifests, "", osImageURL=f"{relay.host}/absent@sha256:{'0' * 64}")
        with Agent(sysroot.path).service("--from", manifests):
            metrics.wait_for("mcd_pivot_errors_total")

            relay.allow(MIB)
            want(manifests, "", osImageURL=image.replace(registry.host, relay.host))
            pulling = metrics.wait_for("mcagent_pull_done_bytes")
            assert pulling["mcagent_pull_done_bytes"] < 3 * MIB < pulling["mcagent_pull_size_bytes"]
            assert pulling['mcagent_phase{phase="prepare"}'] == 1

            relay.allow(math.inf)
            done = metrics.wait_for('mcd_host_os_and_version{os="TINY",version="2"}')
            assert done["mcagent_pull_size_bytes"] == done["mcd_pivot_errors_total"] == 0


def test_packages_that_no_config_asked_for_are_counted(sysroot, manifests, monkeypatch):
    host = RpmHost(sysroot, manifests, monkeypatch)
    metrics = Metrics(sysroot.etc)
    with open(f"{sysroot.default}.origin", "a") as origin:
        origin.write("\n[packages]\nrequested=htop;\nrequested-local=00:own-1-1.noarch;\n"
                     "[overrides]\nremove=nano;\n")
    with host.agent.service("--from", manifests):
        assert metrics.wait_for("mcd_local")['mcd_local_unsupported_packages{node=""}'] == 3


def test_the_kubelet_is_asked_for_each_visit_and_only_200_is_healthy(agent, tree, manifests):
    class Kubelet(BaseHTTPRequestHandler):
        status = 500
        paths = []

        def do_GET(self):
            self.paths.append(self.path)
            self.send_response(self.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Kubelet) as kubelet:
        threading.Thread(target=kubelet.serve_forever, daemon=True).start()
        metrics = Metrics(tree / "etc", f"kubelet-health-url=http://127.0.0.1:{kubelet.server_port}/healthz")
        with agent.service("--from", manifests) as service:
            service.wait_for(lambda: "Done" in service.log(), "the first pass")
            assert Kubelet.paths == []
            metrics.wait_for("mcd_kubelet_state")
            Kubelet.status = 200
            wait_for(lambda: metrics.samples()["mcd_kubelet_state"] == 0, "health")
            kubelet.shutdown()
            kubelet.server_close()
            metrics.wait_for("mcd_kubelet_state")
    assert set(Kubelet.paths) == {"/healthz"}


def ask(port, *pieces):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
        try:
            for piece in pieces:
                client.sendall(piece)
            return client.makefile("rb").read()
        except ConnectionError:
            return b""


def test_silent_and_wrong_clients_hold_nobody_up(agent, tree, manifests):
    metrics = Metrics(tree / "etc")
    with agent.service("--from", manifests), ExitStack() as stack:
        metrics.wait_for(DONE)
        silent = [stack.enter_context(socket.create_connection(("127.0.0.1", metrics.port), timeout=60))
                  for _ in range(MAX_CLIENTS)]
        assert b"\nmcd_state{" in ask(metrics.port, b"GET /met", b"rics?a=b HTTP/1.0\n", b"\n")
        assert silent[0].recv(1) == b""

        assert ask(metrics.port, b"HEAD /metrics HTTP/1.1\r\n\r\n").endswith(b"charset=utf-8\r\n\r\n")
        assert ask(metrics.port, b"GET /metricsx HTTP/1.1\r\n\r\n").startswith(b"HTTP/1.1 404")
        assert ask(metrics.port, b"\r\n\r\n").startswith(b"HTTP/1.1 405")
        assert ask(metrics.port, b"GET /metrics HTTP/1.1\r\nA: ", b"a" * MIB, b"\r\n\r\n") == b""
        want(manifests, "new")
        metrics.wait_for("mcagent_updates_total")


def test_a_port_that_is_taken_only_warns_and_is_used_once_it_is_free(agent, tree, manifests):
    metrics = Metrics(tree / "etc")
    want(manifests, "new")
    other = socket.create_server(("127.0.0.1", metrics.port))
    with other, agent.service("--from", manifests) as service:
        service.wait_for(lambda: "Done: rendered" in service.log(), "the update")
        other.close()
        service.process.send_signal(signal.SIGHUP)
        metrics.wait_for("mcagent_updates_total")
    assert service.log().count(f"no metrics are served at 127.0.0.1:{metrics.port}") == 1


@pytest.mark.parametrize("setting", ["metrics-address=8797", "kubelet-health-url=localhost:10248"])
def test_a_bad_setting_is_refused_with_an_example(agent, tree, manifests, setting):
    write_files(tree, {"etc/mcagent/mcagent.conf": setting})
    [problem] = agent.plan(manifests, expect=1).json["problems"]
    assert f"mcagent.conf:1: {setting.partition('=')[0]}: " in problem["message"]
    assert "write one like" in problem["message"]
