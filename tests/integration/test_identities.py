"""Who the agent is to the API server: exec plugins, rotation, and what each identity may write."""

import json
from pathlib import Path

import pytest

from beds.kube import GROUP, NODES, OPERATOR_NAMESPACE, ApiError
from beds.node_policy import definition
from beds.process import wait_for
from beds.soak import SOAK

V1 = "client.authentication.k8s.io/v1"
SECRET = "very-secret"
CONFIG_NODES = f"/apis/{GROUP}/v1/machineconfignodes"


class Plugin:
    """A program beside the host's kubeconfig, which prints what answer() was last given."""

    def __init__(self, host, script='cat "$0.answer"', version=V1, **fields):
        self.version = version
        self.path = host.kubeconfig.with_name("plugin")
        self.path.write_text(f'#!/bin/sh\necho $$ >>"$0.runs"\necho {SECRET} >&2\n{script}\n')
        self.path.chmod(0o755)
        host.write_kubeconfig(host.cluster.kubeconfig(
            user={"exec": {"apiVersion": version, "command": "./plugin", **fields}}))

    def answer(self, **status):
        partial = self.path.with_suffix(".partial")
        credential = {"apiVersion": self.version, "kind": "ExecCredential", "status": status}
        partial.write_text(json.dumps(credential))
        partial.replace(self.path.with_suffix(".answer"))

    def runs(self):
        """The process id of each."""
        path = self.path.with_suffix(".runs")
        return path.read_text().split() if path.exists() else []


def problem_of(host):
    result = host.once(expect=1)
    assert result.codes == ["ClusterUnavailable"] and SECRET not in result.output
    return result.json["problems"][0]["message"]


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_plugins_token_is_kept_until_the_server_refuses_it(host):
    # The server forgets a token's Node only some seconds after that has gone.
    anchor = f"{host.name}-anchor"
    host.cluster.create_node(anchor)
    first, second = (host.cluster.account_user(node) for node in (anchor, host.name))
    kubelet = host.cluster.kubeconfig(user=host.cluster.kubelet_user(host.name))
    (host.agent.root / "etc/mcagent").mkdir()
    (host.agent.root / "etc/mcagent/mcagent.conf").write_text("kubelet-kubeconfig=/etc/mcagent/kubelet\n")
    (host.agent.root / "etc/mcagent/kubelet").write_text(kubelet)
    plugin = Plugin(host, 'echo $PPID >>"$0.parents"; cat "$0.answer"')
    plugin.answer(**first)

    def is_refused():
        try:
            return not host.cluster.request("GET", f"{NODES}/{host.name}", user=first)
        except ApiError as error:
            return ": 401: " in str(error)

    with host.settled_service() as service:
        def runs():
            return plugin.path.with_suffix(".parents").read_text().split().count(str(service.process.pid))

        assert runs() == 1
        plugin.answer(**second)
        host.cluster.request("DELETE", f"{NODES}/{anchor}")
        wait_for(is_refused, "the end of the first token")
        host.settle_on(host.create_config("new"))
        assert runs() == 2
    assert "Degraded" not in host.controller.values("state")
    assert not any(text in service.log() for text in (SECRET, first["token"], "401"))


def test_a_plugin_gets_what_the_kubeconfig_says_and_runs_again_once_its_certificate_expires(host):
    plugin = Plugin(host, 'printf "%s\\n" "$1" "$WORD" "$KUBERNETES_EXEC_INFO" >"$0.got"; cat "$0.answer"',
                    V1 + "beta1", args=["a b"], env=[{"name": "WORD", "value": "c=d"}],
                    provideClusterInfo=True)
    certificate, key = host.cluster.issue_kubelet_certificate(host.name)
    host.controller.set_desired(host.create_config("new"))

    def count_runs(expiry):
        before = len(plugin.runs())
        plugin.answer(clientCertificateData=certificate.read_text(), clientKeyData=key.read_text(),
                      expirationTimestamp=expiry)
        assert host.once().json["state"] == "Pending"
        return len(plugin.runs()) - before

    assert count_runs("2999-01-01T00:00:00Z") == 1
    assert count_runs("2001-01-01T00:00:00Z") > 1
    argument, word, info = plugin.path.with_suffix(".got").read_text().split("\n")[:3]
    assert (argument, word, json.loads(info)["apiVersion"]) == ("a b", "c=d", V1 + "beta1")
    spec = json.loads(info)["spec"]
    assert spec["interactive"] is False and spec["cluster"]["server"].endswith(f":{host.cluster.port}")


def test_a_plugin_that_fails_is_named_and_never_quoted(host):
    for script, status, expected in [
        ("exit 3", {}, "exited with status 3"),
        (f"echo {SECRET}", {}, "printed no ExecCredential"),
        (f"exec yes {SECRET}", {}, "wrote more than"),
        ('sed s/v1/v2/ "$0.answer"', {"token": SECRET}, "another apiVersion"),
        (None, {"token": f"{SECRET}\nHost: elsewhere"}, "not one word"),
        (None, {"clientKeyData": SECRET}, "neither a token nor"),
        (None, {"token": SECRET, "expirationTimestamp": "soon"}, "expirationTimestamp"),
        (None, {"token": SECRET}, "status 401"),
        *[("exec sleep 600", {}, "did not end within")] * SOAK,
    ]:
        Plugin(host, *filter(None, [script])).answer(**status)
        assert expected in problem_of(host)
    Plugin(host, installHint="install the login tool").path.unlink()
    assert "install the login tool" in problem_of(host)


def test_a_plugin_that_hangs_stalls_nothing_and_ends_with_the_service(host):
    plugin = Plugin(host, 'sleep 600 & echo $! >>"$0.runs"; wait')
    with host.service() as service:
        service.wait_for(lambda: len(plugin.runs()) == 2 and "Done" in service.log(), "the first pass")
    wait_for(lambda: all(map(is_gone, plugin.runs())), "the end of the plugin and its child")


def test_a_kubeconfig_that_changes_its_user_counts_from_the_next_request(host):
    cluster = host.cluster
    with host.settled_service():
        host.write_kubeconfig(cluster.kubeconfig(user=cluster.kubelet_user(host.name)))
        host.settle_on(host.create_config("new"))
    users = [event["user"]["username"] for event in cluster.audit("RequestReceived")
             if event["verb"] == "patch" and event["objectRef"].get("name") == host.name]
    assert (users[0], users[-1]) == ("mcagent", f"system:node:{host.name}")


def test_each_node_is_kept_to_its_own_objects(cluster):
    cluster.define(definition(GROUP, "MachineConfigNode"))
    for name in "mine", "theirs":
        cluster.create_node(name)

    def refusal(user, method, path, body=None):
        try:
            cluster.request(method, f"{path}?dryRun=All" if body else path, body, user)
        except ApiError as error:
            return str(error)

    def create(user, name):
        return refusal(user, "POST", CONFIG_NODES, {
            "apiVersion": f"{GROUP}/v1", "kind": "MachineConfigNode", "metadata": {"name": name},
            "spec": {"node": {"name": name}, "pool": {"name": "worker"}, "configVersion": {"desired": "a"}}})

    note = {"metadata": {"annotations": {"a": ""}}}
    kubelet, bound, unbound = cluster.kubelet_user("mine"), *map(cluster.account_user, ("mine", None))
    wait_for(lambda: create(kubelet, "theirs"), "the admission policy")
    for user in kubelet, bound:
        assert create(user, "mine") is None
        assert "only its own node" in create(user, "theirs")
        assert ": 403: " in refusal(user, "PATCH", f"{NODES}/theirs", note)
        assert ": 403: " in refusal(user, "GET", "/api/v1/namespaces/default/configmaps/kubeconfig-data")
    assert "only its own node" in create(unbound, "mine")
    assert ": 403: " in refusal(bound, "PATCH", f"{NODES}/mine", note)

    # So a host cannot fetch the token that upstream's account would need, even where RBAC allows it.
    accounts = f"/api/v1/namespaces/{OPERATOR_NAMESPACE}/serviceaccounts"
    rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{OPERATOR_NAMESPACE}"
    cluster.request("POST", accounts, {"metadata": {"name": "wanted"}})
    cluster.request("POST", f"{rbac}/roles", {"metadata": {"name": "tokens"}, "rules": [
        {"apiGroups": [""], "resources": ["serviceaccounts/token"], "verbs": ["create"]}]})
    cluster.request("POST", f"{rbac}/rolebindings", {
        "metadata": {"name": "tokens"}, "roleRef": {"kind": "Role", "name": "tokens"},
        "subjects": [{"kind": "User", "name": "system:node:mine"}]})

    def is_refused_for_want_of_a_pod():
        with pytest.raises(ApiError) as refused:
            cluster.account_user("mine", f"{OPERATOR_NAMESPACE}/wanted", kubelet)
        return "not bound to a pod" in str(refused.value)

    wait_for(is_refused_for_want_of_a_pod, "NodeRestriction's refusal")
