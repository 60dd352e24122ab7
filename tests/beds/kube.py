"""A real etcd and kube-apiserver on loopback, and a stand-in for the machine-config controller."""

from __future__ import annotations

import base64
import http.client
import json
import os
import re
import secrets
import shutil
import socket
import ssl
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Callable, Mapping

import yaml

from beds.process import CHECKOUT, POLL_SECONDS, UPSTREAM, Daemon, run, wait_for

Json = dict[str, Any]

GROUP = "machineconfiguration.openshift.io"
PREFIX = f"{GROUP}/"
NODES = "/api/v1/nodes"
MACHINE_CONFIGS = f"/apis/{GROUP}/v1/machineconfigs"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
OPERATOR_NAMESPACE = "openshift-machine-config-operator"
CONTROLLER = "machine-config-controller"  # the name under which it writes
QEMU_HOST = "10.0.2.2"  # where a guest on QEMU's user network finds the host's loopback
SERVER_NAME = "api.mcagent.test"  # in the serving certificate, and in no DNS
START_SECONDS = 180.0
MOST_STARTS = 3
WAIT_SECONDS = 60.0

MINIMAL_CRD = f"""
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: machineconfigs.{GROUP}}}
spec:
  group: {GROUP}
  scope: Cluster
  names: {{kind: MachineConfig, plural: machineconfigs}}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}
"""

AUDIT_POLICY = """
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted]
rules:
  - {level: Metadata, userGroups: [mcagent, "system:nodes", "system:serviceaccounts"]}
"""

# A short-lived server has better things to do than collect its garbage.
LAZY_GO = {"GOGC": "400"}


class MissingProgram(Exception):
    """The bed cannot run on this machine. The message says what to install."""


class ApiError(Exception):
    """The API server refused a request."""


def find_program(name: str, cure: str) -> str:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    for path in (os.environ.get("PATH"), os.environ.get("KUBEBUILDER_ASSETS"),
                 cache / "mcagent/kubernetes/bin", cache / f"mcagent/{name}/bin"):
        if path and (found := shutil.which(name, path=path)):
            return found
    raise MissingProgram(f"{name} is not installed; {cure}")


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        ports = [each.getsockname()[1] for each in sockets]
    return ports


def encode_file(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


def machine_config_crd() -> Json:
    path = UPSTREAM / "crds/machineconfigs.yaml"
    crd: Json = yaml.safe_load(path.read_text() if path.exists() else MINIMAL_CRD)
    return crd


class Cluster:
    """The servers, with the MachineConfig CRD and the agent's RBAC loaded. Use it in a `with` statement."""

    def __init__(self, directory: Path) -> None:
        self._apiserver = find_program("kube-apiserver", "run `build-aux/get-program kube-apiserver`")
        self._etcd = find_program("etcd", "install the package etcd-server")
        self._openssl = find_program("openssl", "install the package openssl")
        self._directory = directory
        self._daemons: dict[str, Daemon] = {}
        self._admin_token = secrets.token_hex(16)
        self.admin_user: Json = {"token": self._admin_token}
        self.agent_token = secrets.token_hex(16)
        self.ca_file = directory / "ca.crt"
        self.port, self._etcd_port, self._peer_port = free_ports(3)

    def __enter__(self) -> Cluster:
        try:
            self._write_credentials()
            self._start_etcd()
            self.start_apiserver()
            self._load_definitions()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self._daemons)):
            self._kill(name)

    def _make_certificate(self, name: str, subject: str, *options: str) -> tuple[Path, Path]:
        certificate, key = self._directory / f"{name}.crt", self._directory / f"{name}.key"
        run(self._openssl, "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
            "-days", "2", "-subj", subject, "-out", certificate, "-keyout", key, *options)
        return certificate, key

    def _issue(self, name: str, subject: str, extension: str) -> tuple[Path, Path]:
        return self._make_certificate(name, subject, "-CA", str(self.ca_file),
                                      "-CAkey", str(self._directory / "ca.key"),
                                      "-addext", "basicConstraints=CA:FALSE", "-addext", extension)

    def issue_serving_certificate(self, name: str) -> tuple[Path, Path]:
        return self._issue(name, f"/CN={name}",
                           f"subjectAltName=IP:127.0.0.1,IP:{QEMU_HOST},DNS:{SERVER_NAME}")

    def issue_kubelet_certificate(self, node: str) -> tuple[Path, Path]:
        """The certificate and key with which the kubelet of `node` would log in."""
        return self._issue(f"kubelet-{node}", f"/O=system:nodes/CN=system:node:{node}",
                           "extendedKeyUsage=clientAuth")

    def kubelet_user(self, node: str) -> Json:
        certificate, key = self.issue_kubelet_certificate(node)
        return {"client-certificate": str(certificate), "client-key": str(key)}

    def account_user(self, node: str | None, account: str = "kube-system/mcagent",
                     asker: Json | None = None) -> Json:
        """A new token of a service account, bound to `node`."""
        space, name = account.split("/")
        spec: Json = {}
        if node:
            uid = self.request("GET", f"{NODES}/{node}")["metadata"]["uid"]
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid}
        path = f"/api/v1/namespaces/{space}/serviceaccounts/{name}/token"
        return {"token": self.request("POST", path, {"spec": spec}, asker)["status"]["token"]}

    def _write_credentials(self) -> None:
        self._directory.mkdir(parents=True, exist_ok=True)
        self._make_certificate("ca", "/CN=mcagent test CA", "-addext", "keyUsage=keyCertSign")
        self.issue_serving_certificate("server")
        (self._directory / "audit.yaml").write_text(AUDIT_POLICY)
        (self._directory / "tokens.csv").write_text(
            f"{self._admin_token},admin,1,system:masters\n{self.agent_token},mcagent,2,mcagent\n")

    def _spawn(self, name: str, *command: str) -> None:
        self._daemons[name] = Daemon(command, self._directory / f"{name}.log", {**os.environ, **LAZY_GO})

    def _kill(self, name: str) -> None:
        process = self._daemons.pop(name).process
        process.kill()
        process.wait()

    def _start_etcd(self) -> None:
        client, peer = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{self._peer_port}"
        self._spawn("etcd", self._etcd, f"--data-dir={self._directory}/etcd", "--unsafe-no-fsync",
                    f"--listen-client-urls={client}", f"--advertise-client-urls={client}",
                    f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}",
                    f"--initial-cluster=default={peer}")

    def start_apiserver(self) -> None:
        """Its start-up hooks have fixed deadlines, and on a busy machine it exits over one that is late.

        A kubelet would then start it again, and so does this.
        """
        for starts_left in reversed(range(MOST_STARTS)):
            server = self._spawn_apiserver()
            try:
                server.wait_for(lambda: self._answers("/readyz"), "readiness", START_SECONDS)
                return
            except RuntimeError:
                if not starts_left or not re.search(r'PostStartHook ".*" failed', server.log()):
                    raise

    def _spawn_apiserver(self) -> Daemon:
        files = {"tls-cert-file": "server.crt", "tls-private-key-file": "server.key",
                 "client-ca-file": "ca.crt", "token-auth-file": "tokens.csv",
                 "service-account-key-file": "server.crt", "service-account-signing-key-file": "server.key",
                 "audit-policy-file": "audit.yaml", "audit-log-path": "audit.log"}
        self._spawn("apiserver", self._apiserver, f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
                    "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={self.port}",
                    "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
                    f"--service-account-issuer=https://{SERVER_NAME}", "--authorization-mode=Node,RBAC",
                    "--enable-admission-plugins=NodeRestriction", "--allow-privileged",
                    "--disable-admission-plugins=ServiceAccount",
                    *(f"--{option}={self._directory / name}" for option, name in files.items()))
        return self._daemons["apiserver"]

    def stop_apiserver(self) -> None:
        """As in a crash. The objects and the port are the same after start_apiserver()."""
        self._kill("apiserver")

    def _answers(self, path: str) -> bool:
        with suppress(OSError, http.client.HTTPException), closing(self.send("GET", path)) as connection:
            return connection.getresponse().status == http.HTTPStatus.OK
        return False

    def _load_definitions(self) -> None:
        wait_for(partial(self._answers, "/api/v1/namespaces/kube-system"), "the namespace kube-system")
        self.request("POST", "/api/v1/namespaces", {"metadata": {"name": OPERATOR_NAMESPACE}})
        self.apply(CHECKOUT / "policy/cluster/rbac.yaml")
        self.apply(CHECKOUT / "policy/cluster/rbac-openshift.yaml")
        self.define(machine_config_crd())

    def define(self, *definitions: Json) -> None:
        """Creates those of these CRDs that the cluster lacks, and waits until it serves them all."""
        for crd in definitions:
            if not self._answers(f"{DEFINITIONS}/{crd['metadata']['name']}"):
                self.request("POST", DEFINITIONS, crd)
        for spec in (crd["spec"] for crd in definitions):
            version = next(each["name"] for each in spec["versions"] if each["served"])
            path = f"/apis/{spec['group']}/{version}/{spec['names']['plural']}"
            wait_for(partial(self._answers, path), path)

    def apply(self, manifest: Path) -> None:
        """Creates the objects in a YAML file, such as one of policy/cluster."""
        for item in yaml.safe_load_all(manifest.read_text()):
            root = "/api" if item["apiVersion"] == "v1" else "/apis"
            scope = f"/namespaces/{space}" if (space := item["metadata"].get("namespace")) else ""
            plural = item["kind"].lower().replace("policy", "policie", item["kind"].endswith("Policy")) + "s"
            self.request("POST", f"{root}/{item['apiVersion']}{scope}/{plural}", item)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.ca_file)

    def send(self, method: str, path: str, body: Json | None = None,
             user: Json | None = None) -> http.client.HTTPSConnection:
        """Leaves the response to the caller. `user` is as in a kubeconfig; by default the administrator."""
        user, tls = user or self.admin_user, self._tls
        if "client-key" in user:
            tls = ssl.create_default_context(cafile=self.ca_file)
            tls.load_cert_chain(user["client-certificate"], user["client-key"])
        login = {"Authorization": f"Bearer {user['token']}"} if "token" in user else {}
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, timeout=WAIT_SECONDS, context=tls)
        media_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        connection.request(method, path, None if body is None else json.dumps(body),
                           {**login, "Content-Type": media_type})
        return connection

    def request(self, method: str, path: str, body: Json | None = None, user: Json | None = None) -> Json:
        with closing(self.send(method, path, body, user)) as connection:
            response = connection.getresponse()
            text = response.read().decode()
        # A path that is not served yet gets a 404 in plain text.
        answer: Json = json.loads(text) if text.lstrip().startswith("{") else {"message": text}
        if response.status >= http.HTTPStatus.BAD_REQUEST:
            raise ApiError(f"{method} {path}: {response.status}: {answer.get('message')}")
        return answer

    def create_node(self, name: str, config: str | None = None, **annotations: str) -> None:
        """With `config`, the Node is settled on it, as after an installation. Keys come without prefix."""
        seed = {"currentConfig": config, "desiredConfig": config, "state": "Done"} if config else {}
        prefixed = {PREFIX + key: value for key, value in {**seed, **annotations}.items()}
        self.request("POST", NODES, {"metadata": {"name": name, "annotations": prefixed,
                                                  "labels": {"kubernetes.io/hostname": name}}})

    def create_machine_config(self, name: str, spec: Json) -> None:
        self.request("POST", MACHINE_CONFIGS, {"apiVersion": f"{GROUP}/v1", "kind": "MachineConfig",
                                               "metadata": {"name": name}, "spec": spec})

    def kubeconfig(self, host: str = "127.0.0.1", *, cluster: Json | None = None,
                   user: Json | None = None) -> str:
        """The agent's kubeconfig. `cluster` takes the place of the CA data, and `user` that of the token."""
        if cluster is None:
            cluster = {"certificate-authority-data": encode_file(self.ca_file)}
        text: str = yaml.safe_dump({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "bed", "user": "agent"}}],
            "clusters": [{"name": "bed", "cluster": {"server": f"https://{host}:{self.port}", **cluster}}],
            "users": [{"name": "agent", "user": {"token": self.agent_token} if user is None else user}],
        })
        return text

    def audit(self, stage: str = "ResponseComplete") -> list[Json]:
        """The server's record of what agents have asked."""
        whole_lines = (self._directory / "audit.log").read_text().split("\n")[:-1]
        return [json.loads(line) for line in whole_lines if f'"stage":"{stage}"' in line]

    def agent_requests(self, name: str,
                       resources: tuple[str, ...] = ("nodes", "machineconfigs")) -> list[str]:
        """The verbs of all that agents have asked about the object `name`, writes of no effect included."""
        asked = ((event["verb"], event.get("objectRef", {})) for event in self.audit("RequestReceived"))
        return [verb for verb, about in asked if about.get("name") == name and about["resource"] in resources]


@dataclass(frozen=True)
class Node:
    """One version of a Node. node["state"] is an annotation, or None if it is absent."""

    annotations: Mapping[str, str]
    cordoned: bool
    version: int

    @staticmethod
    def from_json(node: Json) -> Node:
        annotations = node["metadata"].get("annotations", {})
        return Node({key.removeprefix(PREFIX): annotations[key] for key in annotations
                     if key.startswith(PREFIX)},
                    node["spec"].get("unschedulable", False), int(node["metadata"]["resourceVersion"]))

    def __getitem__(self, key: str) -> str | None:
        return self.annotations.get(key)

    @property
    def settled(self) -> bool:
        """As the controller judges it: an image annotation that is present but empty never settles."""
        return (bool(self["currentConfig"]) and self["currentConfig"] == self["desiredConfig"]
                and self["state"] == "Done"
                and self["currentImage"] == self["desiredImage"] and self["currentImage"] != "")

    @property
    def request(self) -> str | None:
        """The drain or uncordon that awaits an answer."""
        return self["desiredDrain"] if self["desiredDrain"] != self["lastAppliedDrain"] else None


class Controller:
    """Plays the node and drain controllers for one existing Node. Use it in a `with` statement.

    It answers the requests whose verb is in `automatic`; the others wait for answer(). It evicts no pods.
    """

    def __init__(self, cluster: Cluster, name: str, automatic: tuple[str, ...] = ("drain", "uncordon")):
        self.name = name
        self.automatic = automatic
        self._cluster = cluster
        self._path = f"{NODES}/{name}"
        self._versions = [self.node()]
        self._stopping = False
        self._socket: socket.socket | None = None
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> Controller:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        while self._thread.is_alive():
            if self._socket is not None:
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
            self._thread.join(POLL_SECONDS)

    def _follow(self) -> None:
        while not self._stopping:
            # Tests stop the API server on purpose.
            with suppress(OSError, http.client.HTTPException, ApiError, json.JSONDecodeError):
                self._watch()
            time.sleep(POLL_SECONDS)

    def _watch(self) -> None:
        self._answer_if_automatic(self.node())
        since = self._versions[-1].version
        query = f"watch=1&fieldSelector=metadata.name={self.name}&resourceVersion={since}"
        with closing(self._cluster.send("GET", f"{NODES}?{query}")) as connection:
            self._socket = connection.sock
            for event in map(json.loads, connection.getresponse()):
                if event.get("type") != "MODIFIED":
                    # The server no longer has the versions in between.
                    self._resume_from_list()
                    return
                self._versions.append(Node.from_json(event["object"]))
                self._answer_if_automatic(self._versions[-1])

    def _resume_from_list(self) -> None:
        listing = self._cluster.request("GET", f"{NODES}?fieldSelector=metadata.name={self.name}")
        for node in map(Node.from_json, listing["items"]):
            self._versions.append(Node(node.annotations, node.cordoned,
                                       int(listing["metadata"]["resourceVersion"])))

    def _answer_if_automatic(self, node: Node) -> None:
        if node.request and node.request.partition("-")[0] in self.automatic:
            self._carry_out(node.request)

    def _carry_out(self, request: str) -> None:
        self.cordon({"drain": True, "uncordon": False}[request.partition("-")[0]])
        self.annotate(lastAppliedDrain=request)

    def node(self) -> Node:
        return Node.from_json(self._cluster.request("GET", self._path))

    def annotate(self, **annotations: str | None) -> None:
        """None deletes an annotation."""
        prefixed = {PREFIX + key: value for key, value in annotations.items()}
        self._patch({"metadata": {"annotations": prefixed}}, CONTROLLER)

    def cordon(self, cordoned: bool = True, manager: str = CONTROLLER) -> None:
        self._patch({"spec": {"unschedulable": cordoned}}, manager)

    def _patch(self, patch: Json, manager: str) -> None:
        self._cluster.request("PATCH", f"{self._path}?fieldManager={manager}", patch)

    def set_desired(self, config: str, image: str | None = None) -> None:
        self.annotate(desiredConfig=config, desiredImage=image)

    def answer(self, request: str, timeout: float = WAIT_SECONDS) -> None:
        """Waits for `request`, such as "drain-rendered-1", and carries it out."""
        self.wait_for_request(request, timeout)
        self._carry_out(request)

    def history(self) -> list[Node]:
        """Every version of the Node up to now."""
        now = self.node().version
        wait_for(lambda: self._versions[-1].version >= now, "the controller's watch")
        return list(self._versions)

    def changes(self) -> list[dict[str, str | None]]:
        """For each write that changed annotations, their new values."""
        history = self.history()
        changes = [{key: new[key] for key in {*old.annotations, *new.annotations} if old[key] != new[key]}
                   for old, new in zip(history, history[1:])]
        return [change for change in changes if change]

    def values(self, key: str) -> list[str | None]:
        """The values that one annotation was changed to, in order."""
        return [change[key] for change in self.changes() if key in change]

    def wait_for(self, condition: Callable[[Node], object], what: str = "a condition",
                 timeout: float = WAIT_SECONDS) -> Node:
        """Returns the first version of the Node, from the present one on, that meets `condition`."""
        start = len(self.history()) - 1
        try:
            wait_for(lambda: any(map(condition, self._versions[start:])), what, timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}; the Node is {self._versions[-1]}") from None
        return next(filter(condition, self._versions[start:]))

    def wait_for_request(self, request: str, timeout: float = WAIT_SECONDS) -> Node:
        return self.wait_for(lambda node: node.request == request, request, timeout)

    def wait_for_state(self, state: str, timeout: float = WAIT_SECONDS) -> Node:
        return self.wait_for(lambda node: node["state"] == state, state, timeout)

    def wait_until_settled(self, timeout: float = WAIT_SECONDS) -> Node:
        return self.wait_for(lambda node: node.settled, "the Node to settle", timeout)
