"""The manifests and the image that describe a release, for streams to be discovered in."""

import json
from collections.abc import Sequence

from beds.agent import API_VERSION, ROLE_LABEL, Json
from beds.images import STREAM_LABEL, Directory, Layer, Stream, extension_tree, layer, os_tree, push_image
from beds.registry import Registry

REFERENCES = "release-manifests/image-references"
OS_LABELS = {"containers.bootc": "1"}
EXTENSIONS_LABELS = {"io.openshift.os.extensions": "true"}


def push_named_stream(registry: Registry, name: str, version: str, offers: Sequence[str] = ()) -> Stream:
    """Tiny Linux VERSION, as the stream `name`. Its images' tag is the version."""
    trees = {path: entry for each in offers for path, entry in extension_tree(each, version).items()}
    labels = {STREAM_LABEL: name, "org.opencontainers.image.version": version}
    return Stream(
        name,
        push_image(registry, f"{name}/os", [layer(os_tree(version))], tag=version,
                   labels={**labels, **OS_LABELS}),
        push_image(registry, f"{name}/extensions", [layer({"extensions": Directory(), **trees})], tag=version,
                   labels={**labels, **EXTENSIONS_LABELS}))


def tag(name: str, image: str, **annotations: str) -> Json:
    return {"name": name, "annotations": annotations, "from": {"kind": "DockerImage", "name": image}}


def image_stream(*streams: Stream, version: str = "1.0.0", tags: Sequence[Json] = ()) -> Json:
    """A release's, with the tags of `streams` and then `tags`."""
    own = [tag(f"rhel-coreos-{index}{suffix}", image) for index, stream in enumerate(streams)
           for suffix, image in (("", stream.image), ("-extensions", stream.extensions_image))]
    return {"apiVersion": "image.openshift.io/v1", "kind": "ImageStream", "metadata": {"name": version},
            "spec": {"tags": [{"name": "machine-config-operator"}, *own, *tags]}}


def references_layer(*streams: Stream, version: str = "1.0.0") -> Layer:
    return layer({REFERENCES: json.dumps(image_stream(*streams, version=version))})


def push_release(registry: Registry, *streams: Stream, version: str = "1.0.0") -> str:
    return push_image(registry, "release", [references_layer(*streams, version=version)], tag=version)


def base_images(stream: Stream) -> Json:
    return {"baseOSContainerImage": stream.image, "baseOSExtensionsContainerImage": stream.extensions_image}


def controller_config(**spec: object) -> Json:
    return {"apiVersion": API_VERSION, "kind": "ControllerConfig",
            "metadata": {"name": "machine-config-controller"}, "spec": spec}


def cluster_version(**status: object) -> Json:
    return {"apiVersion": "config.openshift.io/v1", "kind": "ClusterVersion", "metadata": {"name": "version"},
            "status": status}


def os_images_config_map(stream: Stream) -> Json:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "machine-config-osimageurl"},
            "data": base_images(stream)}


def default_stream(name: str | None, version: str = "v1", release_image: str | None = None) -> Json:
    """An OSImageStream with no status."""
    group = API_VERSION.split("/")[0]
    annotations = {f"{group}/release-payload-image": release_image} if release_image else {}
    return {"apiVersion": f"{group}/{version}", "kind": "OSImageStream",
            "metadata": {"name": "cluster", "annotations": annotations},
            "spec": {"defaultStream": name} if name else {}}


def pool_on(stream: str, name: str = "worker") -> Json:
    roles = {"key": ROLE_LABEL, "operator": "In", "values": ["worker", name]}
    return {"apiVersion": API_VERSION, "kind": "MachineConfigPool", "metadata": {"name": name},
            "spec": {"machineConfigSelector": {"matchExpressions": [roles]},
                     "osImageStream": {"name": stream}}}
