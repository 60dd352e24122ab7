"""The operator's ControllerConfig and its ConfigMap with the API server's CAs."""

import base64
from typing import Any

from beds.agent import Json
from beds.kube import GROUP, OPERATOR_NAMESPACE, PREFIX, Cluster
from beds.node_policy import definition

CONFIGS = f"/apis/{GROUP}/v1/controllerconfigs"
CONFIG_MAPS = f"/api/v1/namespaces/{OPERATOR_NAMESPACE}/configmaps"
NAME = "machine-config-controller"


def encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


class ControllerConfig:
    """Use it in a `with` statement, which leaves neither object. The kubelet's CA starts as "first"."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        cluster.define(definition(GROUP, "ControllerConfig"))

    def __enter__(self) -> "ControllerConfig":
        blank = "baseOSContainerImage", "cloudProviderConfig", "clusterDNSIP", "ipFamilies", "releaseImage"
        null = "additionalTrustBundle", "cloudProviderCAData", "dns", "infra", "network", "proxy"
        spec: Json = {**dict.fromkeys(blank, ""), **dict.fromkeys(null), "images": {},
                      "rootCAData": encode("root"), "kubeAPIServerServingCAData": encode("first")}
        self._cluster.request("POST", CONFIGS, {"apiVersion": f"{GROUP}/v1", "kind": "ControllerConfig",
                                                "metadata": {"name": NAME}, "spec": spec})
        self._cluster.request("POST", CONFIG_MAPS, {"metadata": {"name": "kubeconfig-data"}})
        return self

    def __exit__(self, *_: object) -> None:
        self._cluster.request("DELETE", f"{CONFIGS}/{NAME}")
        self._cluster.request("DELETE", f"{CONFIG_MAPS}/kubeconfig-data")

    def change(self, rotate: str | None = None, **fields: Any) -> str:
        """Returns the new version."""
        patch = {"metadata": {"annotations": {PREFIX + "service-ca-rotate": rotate}}, "spec": fields}
        return str(self._cluster.request("PATCH", f"{CONFIGS}/{NAME}", patch)["metadata"]["resourceVersion"])

    def set_server_ca(self, pem: str, as_text: bool = False) -> None:
        """As the operator does it, or with `as_text` as kubectl does."""
        self._cluster.request("PATCH", f"{CONFIG_MAPS}/kubeconfig-data",
                              {"data": {"ca-bundle.crt": pem if as_text else None},
                               "binaryData": {"ca-bundle.crt": None if as_text else encode(pem)}})
