"""Logging in to the API server, and living with one that fails."""

import json
import math
import os
import queue
import re
import ssl
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from beds.agent import file
from beds.kube import NODES, SERVER_NAME, WAIT_SECONDS, encode_file
from beds.kube_host import DRAINING_FILE, HARMLESS_FILE
from beds.node_policy import POLICIES, Operator

SECRET = "eyJvery-secret"
KUBECONFIG = f"""\
current-context: here
contexts:
  - name: here
    context: {{cluster: one, user: me}}
clusters:
  - name: one
    cluster:
      server: https://127.0.0.1:1
users:
  - name: me
    user:
      token: {SECRET}
"""
SERVER = "server: https://127.0.0.1:1"
TOKEN = f"token: {SECRET}"
EXEC_V1 = "apiVersion: client.authentication.k8s.io/v1"
# Longer than the first step of the agent's own back-off.
RETRY_AFTER_SECONDS = 2


def refusal(agent, kubeconfig):
    result = agent.run("--once", "--json", "--kubeconfig", kubeconfig, "--node-name", "node", expect=None)
    assert result.returncode != 0
    assert SECRET not in result.output
    assert result.codes == ["InvalidSettings"]
    return result.json["problems"][0]["message"]


@pytest.mark.parametrize("old, new, expected", [
    (KUBECONFIG, "", ": not a kubeconfig"),
    (TOKEN, f'token: "{SECRET}', ":1"),
    ("current-context: here", "kind: Config", ":1: current-context: is not set"),
    ("current-context: here", "current-context: gone", ':1: current-context: there is no context "gone"'),
    ("user: me}", "user: you}", ':4: user: there is no user "you"'),
    ("https://", "http://", ":8: server: is no https address"),
    ("https://", f"https://me:{SECRET}@", ":8: server: is no https address"),
    (SERVER, SERVER + "\n      certificate-authority: absent.crt", ":9: certificate-authority: "),
    (SERVER, SERVER + "\n      certificate-authority-data: abcd", ":9: certificate-authority-data: is not"),
    (SERVER, SERVER + "\n      insecure-skip-tls-verify: 'no'", ":9: insecure-skip-tls-verify: write true"),
    (TOKEN, "exec: {command: login}", ":12: apiVersion: write client.authentication.k8s.io/v1"),
    (TOKEN, f"exec: {{{EXEC_V1}}}", ":12: command: is not set"),
    (TOKEN, f"exec: {{args: [1], {EXEC_V1}, command: a}}", ":12: args: is no list of strings"),
    (TOKEN, f"exec: {{env: [{SECRET}], {EXEC_V1}, command: a}}", ":12: env: write a list"),
    (TOKEN, f"exec: {{interactiveMode: Always, {EXEC_V1}}}", ":12: interactiveMode: a service has no"),
    (TOKEN, "auth-provider: {name: oidc}", ":12: auth-provider: is not supported"),
    (TOKEN, f'token: "{SECRET}\\nsecond line"', ":12: token: the token is not one word"),
    (TOKEN, "token: 12345", ":12: token: is a whole number"),
    (TOKEN, f"tokenFile: {SECRET}", ":12: tokenFile: holds a credential"),
    (TOKEN, "client-certificate-data: LS0tLS1CRUdJTiAK", ":11: client-key: is not set"),
    (TOKEN, f"tokn: {SECRET}", ":11: user: has no credentials"),
], ids=lambda text: text.split("\n")[-1].strip()[:24])
def test_a_bad_kubeconfig_is_refused_by_line_and_field(agent, tmp_path, old, new, expected):
    path = tmp_path / "kubeconfig"
    path.write_text(KUBECONFIG.replace(old, new))
    assert f"{path}{expected}" in refusal(agent, path)


def test_a_kubeconfig_must_be_a_regular_file(agent, tmp_path):
    path = tmp_path / "kubeconfig"
    assert "No such file" in refusal(agent, path)
    os.mkfifo(path)
    assert "not a regular file" in refusal(agent, path)


@pytest.mark.parametrize("inline", [False, True], ids=["relative-files", "data"])
def test_the_kubelets_certificate_is_enough(host, inline):
    certificate, key = host.cluster.issue_kubelet_certificate(host.name)

    def fields(paths):
        if inline:
            return {f"{name}-data": encode_file(path) for name, path in paths.items()}
        return {name: os.path.relpath(path, host.kubeconfig.parent) for name, path in paths.items()}

    host.write_kubeconfig(host.cluster.kubeconfig(
        cluster=fields({"certificate-authority": host.cluster.ca_file}),
        user=fields({"client-certificate": certificate, "client-key": key})))
    with host.settled_service():
        assert host.read() == "old"


@pytest.mark.parametrize("trusted, extra, problem", [
    (True, {"tls-server-name": SERVER_NAME}, None),
    (True, {"tls-server-name": "other.mcagent.test"}, "tls-server-name"),
    (False, {}, "certificate-authority"),
    (False, {"insecure-skip-tls-verify": True}, None),
], ids=["right-name", "wrong-name", "unknown-authority", "insecure"])
def test_the_servers_certificate_is_checked(host, trusted, extra, problem):
    authority = {"certificate-authority": str(host.cluster.ca_file)} if trusted else {}
    host.write_kubeconfig(host.cluster.kubeconfig(cluster={**authority, **extra}))
    host.controller.set_desired(host.create_config("new"))
    result = host.once(expect=1 if problem else 0)
    assert result.codes == (["ClusterUnavailable"] if problem else [])
    assert problem is None or problem in result.json["problems"][0]["message"]


@pytest.mark.parametrize("mode", [(), ("--apply",)], ids=["dry-run", "apply"])
def test_a_missing_node_is_named(host, mode):
    host.name = "never-registered"
    assert "no Node never-registered" in host.once(*mode, expect=1).json["problems"][0]["message"]


def cluster_warnings(host):
    return [each for each in host.agent.status()["warnings"] if "cannot follow the cluster" in each]


def test_a_rotated_token_is_picked_up(host):
    token = host.kubeconfig.with_name("token")
    token.write_text(SECRET)
    host.write_kubeconfig(host.cluster.kubeconfig(user={"tokenFile": "token"}))
    with host.service() as service:
        service.wait_for(lambda: "renew the credentials" in service.log(), "the refusal")
        [warning] = service.wait_for(lambda: cluster_warnings(host), "the warning")
        assert "renew the credentials" in warning and SECRET not in warning
        token.write_text(host.cluster.agent_token + "\n")
        host.settle_on(host.create_config("new"))
        service.wait_for(lambda: not cluster_warnings(host), "the warning to go")
    assert SECRET not in service.log() and host.cluster.agent_token not in service.log()


@pytest.mark.slow
def test_an_update_outlives_a_restart_of_the_api_server(host):
    with host.settled_service() as service:
        new = host.create_config("new")
        host.controller.automatic = ("uncordon",)
        host.controller.set_desired(new)
        host.controller.wait_for_request(f"drain-{new}")
        host.cluster.stop_apiserver()
        try:
            service.wait_for(lambda: "watching the Node failed" in service.log(), "the loss of the server")
            assert host.read() == "old"
        finally:
            host.cluster.start_apiserver()
        host.controller.answer(f"drain-{new}")
        host.controller.wait_until_settled(timeout=2 * WAIT_SECONDS)
    assert host.read() == "new"
    assert "Degraded" not in host.controller.values("state")


class Relay(BaseHTTPRequestHandler):
    """Passes requests on to the API server, but for watches, which get what the test puts in their queue."""

    def throttled(self):
        """Refuses the first requests that match the server's pattern, and notes when each such came."""
        if not (self.server.throttle and re.search(self.server.throttle, f"{self.command} {self.path}")):
            return False
        self.server.arrivals.append(time.monotonic())
        if len(self.server.arrivals) > self.server.throttles:
            return False
        self.send_response(429)
        self.send_header("Retry-After", str(self.server.retry_after))
        self.send_header("Content-Length", "0")
        self.end_headers()
        return True

    def forbidden(self):
        """Refuses as many requests for the disruption policy as the server has refusals left."""
        if not self.path.startswith(POLICIES) or self.server.refusals == 0:
            return False
        self.server.refusals -= 1
        self.send_response(403)
        self.send_header("Content-Length", "0")
        self.end_headers()
        return True

    def do_GET(self):
        if self.throttled() or self.forbidden():
            return
        if "watch=true" not in self.path:
            return self.relay(None)
        self.send_response(200)
        self.end_headers()
        events = queue.SimpleQueue()
        if self.path.startswith(NODES):
            self.server.watches.put(events)
        with suppress(OSError, queue.Empty):
            while True:
                self.wfile.write(json.dumps(events.get(timeout=WAIT_SECONDS)).encode() + b"\n")

    def do_PATCH(self):
        patch = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.throttled():
            self.relay(patch)

    def relay(self, body):
        with closing(self.server.cluster.send(self.command, self.path, body)) as connection:
            response = connection.getresponse()
            answer = response.read()
        self.send_response(response.status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


@pytest.fixture
def relay(host):
    """Puts a Relay before the agent."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*host.cluster.issue_serving_certificate("relay"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.cluster, server.watches = host.cluster, queue.SimpleQueue()
        server.throttle, server.arrivals, server.refusals = None, [], 0
        server.throttles, server.retry_after = 1, RETRY_AFTER_SECONDS
        host.write_kubeconfig(host.cluster.kubeconfig(cluster={
            "server": f"https://127.0.0.1:{server.server_port}",
            "certificate-authority": str(host.cluster.ca_file)}))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def next_watch(relay):
    """Call it for the event queue of the agent's next watch of its Node."""
    return lambda: relay.watches.get(timeout=WAIT_SECONDS)


@pytest.mark.parametrize("pattern", [r"/nodes\?(?!.*watch)", r"/nodes\?.*watch=true", "/machineconfigs/",
                                     "^PATCH"], ids=["list", "watch", "config", "patch"])
def test_a_throttled_request_waits_as_long_as_it_is_told_and_degrades_nothing(host, relay, pattern):
    relay.throttle = pattern
    host.controller.set_desired(host.create_config("new", file(HARMLESS_FILE, "new")))
    with host.service() as service:
        service.wait_for(lambda: len(relay.arrivals) > 1, "the second try")
        service.wait_for(lambda: "desiredDrain=uncordon-" in service.log(), "the end of the update")
    assert relay.arrivals[1] - relay.arrivals[0] > RETRY_AFTER_SECONDS - 0.01
    assert host.read(HARMLESS_FILE) == "new"
    assert "Degraded" not in host.controller.values("state")


COMMANDS = pytest.mark.parametrize("command, pattern", [
    ("--once", r"/nodes\?(?!.*watch)"), ("streams", "/v1/osimagestreams"),
], ids=["list", "request"])


@COMMANDS
def test_a_command_waits_for_a_server_that_asks_for_a_moment(host, relay, command, pattern):
    host.controller.set_desired(host.create_config("new"))
    unhindered = host.agent.run(command, *host.options(), expect=None)
    relay.throttle = pattern
    assert host.agent.run(command, *host.options(), expect=None).output == unhindered.output
    assert relay.arrivals[1] - relay.arrivals[0] > RETRY_AFTER_SECONDS - 0.01


@COMMANDS
@pytest.mark.parametrize("retry_after, tries", [(60, 1), (1, 5)], ids=["long", "often"])
def test_a_command_does_not_wait_for_more_than_that(host, relay, command, pattern, retry_after, tries):
    relay.throttle, relay.throttles, relay.retry_after = pattern, math.inf, retry_after
    assert "status 429" in host.agent.run(command, *host.options(), expect=1).stderr
    assert len(relay.arrivals) == tries


@pytest.mark.parametrize("refusals, disruption, warned", [
    (3, [], False), (math.inf, ["Drain", "Reboot"], True),
], ids=["for-a-moment", "for-good"])
def test_a_forbidden_policy_is_asked_for_again_before_the_defaults_apply(host, relay, refusals, disruption,
                                                                         warned):
    with Operator(host.cluster) as operator:
        operator.edit({DRAINING_FILE: ["None"]})
        operator.accept()
        host.controller.set_desired(host.create_config("new"))
        relay.refusals = refusals
        plan = host.once().json
    assert plan["disruption"] == disruption
    assert any("may not read MachineConfiguration" in each for each in plan["warnings"]) == warned


def test_a_node_that_may_not_read_the_policy_is_updated_and_says_so(host, relay):
    relay.refusals = math.inf
    host.controller.set_desired(host.create_config("new", file(HARMLESS_FILE, "new")))
    with host.service() as service:
        service.wait_for(lambda: "desiredDrain=uncordon-" in service.log(), "the end of the update")
    assert host.read(HARMLESS_FILE) == "new" and "may not read MachineConfiguration" in service.log()
    assert "Degraded" not in host.controller.values("state")


@pytest.mark.parametrize("event", [
    {"type": "ERROR", "object": {"kind": "Status", "code": 410}},
    "no event",
    {"padding": "x" * (17 << 20)},
], ids=["expired", "malformed", "oversized"])
def test_a_broken_watch_is_made_up_for_by_a_list(host, next_watch, event):
    with host.service():
        events = next_watch()
        host.controller.set_desired(host.config_name("absent"))
        events.put(event)
        assert host.config_name("absent") in host.controller.wait_for_state("Degraded")["reason"]


def test_a_silent_watch_swallows_no_write(host, next_watch):
    host.controller.set_desired(host.config_name("bad"))
    with host.service():
        host.controller.wait_for_state("Degraded")
        host.controller.annotate(state="Done")
        host.create_config("bad", file("/etc/bad", "", user={"name": "nobody-here"}))
        assert host.controller.wait_for(lambda node: "nobody-here" in node["reason"])["state"] == "Degraded"


def test_a_late_event_does_not_undo_a_patch(host, next_watch):
    path = f"/api/v1/nodes/{host.name}"
    host.controller.set_desired(host.config_name("earlier"))
    earlier = host.cluster.request("GET", path)
    host.controller.set_desired(host.config_name("later"))
    with host.service() as service:
        events = next_watch()
        service.wait_for(lambda: "state=Degraded" in service.log(), "the answer to the patch")
        events.put({"type": "MODIFIED", "object": earlier})
        events.put({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "99999999"}}})
        events.put({"type": "ERROR", "object": {"kind": "Status", "code": 410}})
        next_watch()
    assert host.config_name("earlier") not in service.log()
    assert host.controller.values("state") == ["Degraded"]
