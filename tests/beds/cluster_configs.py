"""Manifests of the kinds that generate files, and ways to look into what they render to."""

from typing import Any

import yaml

from beds.agent import API_VERSION, Agent, Json, Result
from beds.plain import decode, entries, source_of

GROUP = API_VERSION.split("/")[0]
KUBELET_CONF = "/etc/kubernetes/kubelet.conf"


def cluster_object(kind: str, name: str = "cluster", **spec: Any) -> Json:
    return {"apiVersion": "config.openshift.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def gates_for(version: str = "4.22.0", **gates: bool) -> Json:
    return {"version": version, "enabled": [{"name": name} for name, on in gates.items() if on],
            "disabled": [{"name": name} for name, on in gates.items() if not on]}


def feature_gate(*versions: Json, name: str = "cluster") -> Json:
    return {**cluster_object("FeatureGate", name), "status": {"featureGates": list(versions)}}


def for_pool(kind: str, name: str, pool: str, spec: Json) -> Json:
    selector = {"matchLabels": {f"pools.operator.{GROUP}/{pool}": ""}}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name},
            "spec": {"machineConfigPoolSelector": selector, **spec}}


def kubelet_config(settings: Json | None = None, name: str = "own", pool: str = "worker",
                   **spec: Any) -> Json:
    return for_pool("KubeletConfig", name, pool, {"kubeletConfig": settings, **spec})


def runtime_config(name: str = "own", **settings: Any) -> Json:
    return for_pool("ContainerRuntimeConfig", name, "worker", {"containerRuntimeConfig": settings})


def os_config(published: str | None = None, pre_built: str | None = None, name: str = "worker") -> Json:
    annotations = {f"{GROUP}/pre-built-image": pre_built} if pre_built else {}
    return {"apiVersion": API_VERSION, "kind": "MachineOSConfig",
            "metadata": {"name": name, "annotations": annotations},
            "spec": {"machineConfigPool": {"name": "worker"}}, "status": {"currentImagePullSpec": published}}


def os_build(config: str, condition: str, image: str | None = None, name: str = "build") -> Json:
    return {"apiVersion": API_VERSION, "kind": "MachineOSBuild", "metadata": {"name": name},
            "spec": {"machineConfig": {"name": config}, "machineOSConfig": {"name": "worker"}},
            "status": {"conditions": [{"type": condition, "status": "True"}], "digestedImagePushSpec": image}}


def render(agent: Agent, *manifests: Json, pool: str = "worker", expect: int = 0) -> Result:
    return agent.run("render", "--json", "--pool", pool, "--from", source_of(agent, *manifests),
                     expect=expect)


def files_of(result: Result) -> dict[str, str]:
    return {entry["path"]: decode(entry["contents"]).decode()
            for entry in entries(result.json["spec"], "storage", "files")}


def kubelet_of(result: Result, path: str = KUBELET_CONF) -> Json:
    settings: Json = yaml.safe_load(files_of(result)[path])
    return settings
