"""The objects that give policy.json, registries.conf and registries.d."""

import base64
from collections.abc import Sequence
from typing import Any

from beds.agent import Json

# The public halves of two ECDSA pairs that were thrown away.
KEYS = [f"-----BEGIN PUBLIC KEY-----\n{body}\n-----END PUBLIC KEY-----\n" for body in (
    "MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE4TRiG2pm26IUxf7w89gF+sL9tXyU\n"
    "k+lUL2G+NhgrQ2OO4vExC32rNwD41l/5wnw349fpgpwMG+yvWIDPMeXhfQ==",
    "MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE2GmMf2Ox4J1X2riaFdSoL6mEttFL\n"
    "xBuIXkcM6mAkGNN8rLsYf6oqUKL7UrAivjSLSY+i0ca9TQDxI4BWDY0+cw==",
)]
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
LISTS = {"ImageDigestMirrorSet": "imageDigestMirrors", "ImageTagMirrorSet": "imageTagMirrors",
         "ImageContentSourcePolicy": "repositoryDigestMirrors"}


def encode(pem: str) -> str:
    return base64.b64encode(pem.encode()).decode()


def manifest(kind: str, name: str, spec: Json, **metadata: str) -> Json:
    older = kind == "ImageContentSourcePolicy"
    return {"apiVersion": "operator.openshift.io/v1alpha1" if older else "config.openshift.io/v1",
            "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def policy(name: str, *scopes: str, key: str = KEYS[0], namespace: str | None = None, **fields: Any) -> Json:
    """A ClusterImagePolicy, or with a namespace an ImagePolicy. `fields` go into spec.policy."""
    root = {"policyType": "PublicKey", "publicKey": {"keyData": encode(key)}}
    spec = {"scopes": list(scopes), "policy": {"rootOfTrust": root, **fields}}
    if namespace is None:
        return manifest("ClusterImagePolicy", name, spec)
    return manifest("ImagePolicy", name, spec, namespace=namespace)


def image(**sources: Sequence[str]) -> Json:
    """Takes allowed, blocked, insecure and containerRuntimeSearch."""
    lists = {f"{key}Registries": list(names) for key, names in sources.items()}
    return manifest("Image", "cluster", {"registrySources": lists})


def mirror_set(name: str, source: str, *mirrors: str, kind: str = "ImageDigestMirrorSet",
               never: bool = False) -> Json:
    entry: Json = {"source": source, "mirrors": list(mirrors)}
    if never:
        entry["mirrorSourcePolicy"] = "NeverContactSource"
    return manifest(kind, name, {LISTS[kind]: [entry]})
