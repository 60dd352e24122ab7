"""Pinned image sets, with the real podman and a registry that wants a password."""

import json
import os
import secrets
import tomllib
from contextlib import ExitStack, suppress

import pytest

from beds.agent import API_VERSION, ROLE_LABEL, machine_config, write_files, write_manifests
from beds.front import Front
from beds.images import layer, push_image
from beds.node_policy import definition
from beds.parts import missing, need
from beds.plain import STATE
from beds.process import wait_for
from beds.registry import auth_json, encode_login
from beds.registry_fixtures import authority_fixture, private_fixture  # noqa: F401
from beds.reports import ConfigNode

GROUP = API_VERSION.partition("/")[0]
DROP_IN = "etc/crio/crio.conf.d/50-pinned-images"
STORAGE = "var/lib/containers/storage"
SECRET = "var/lib/kubelet/config.json"
SETTINGS = "etc/mcagent/mcagent.conf"


@pytest.fixture
def images(tree, private):
    """Three of them, and a tree whose podman can pull them."""
    need("podman")
    if os.geteuid() != 0:
        missing("under --root, podman needs root")
    write_files(tree, {
        SETTINGS: "pin-reserve-mib=1\n",
        SECRET: auth_json(private.host),
        "etc/containers/storage.conf": f'[storage]\ndriver = "vfs"\ngraphroot = "/{STORAGE}"\n'
                                       'runroot = "/var/lib/containers/run"\n',
        "etc/containers/policy.json": '{"default": [{"type": "insecureAcceptAnything"}]}',
        f"etc/containers/certs.d/{private.host}/ca.crt": private.authority.pem})
    return [push_image(private, name, [layer({"name": name})]) for name in "abc"]


def pinned(tree):
    with suppress(FileNotFoundError):
        return tomllib.loads((tree / DROP_IN).read_text())["crio"]["image"]["pinned_images"]
    return None


def stored(tree):
    index = tree / STORAGE / "vfs-images/images.json"
    entries = json.loads(index.read_text()) if index.exists() else []
    return sorted(name for image in entries for name in image.get("names", []))


def image_set(name, *images):
    return {"apiVersion": API_VERSION, "kind": "PinnedImageSet", "metadata": {"name": name},
            "spec": {"pinnedImages": [{"name": image} for image in images]}}


def pool(name, *sets, **spec):
    spec["machineConfigSelector"] = {"matchLabels": {ROLE_LABEL: name}}
    return {"apiVersion": API_VERSION, "kind": "MachineConfigPool", "metadata": {"name": name},
            "spec": {"pinnedImageSets": [{"name": each} for each in sets], **spec}}


def test_a_directory_pins_its_pools_sets_once_there_is_room(agent, tree, manifests, images):
    a, b, c = images
    others = machine_config("50-a"), image_set("one", b, a), image_set("two", a), image_set("unused", c)
    write_manifests(manifests / "all.yaml", pool("worker", "one", "two"), *others)

    write_files(tree, {SETTINGS: "pin-reserve-mib=1000000\n"})
    cramped = os.statvfs(tree).f_bfree * os.statvfs(tree).f_bsize < 1000000 << 20
    with agent.service("--from", manifests) as service:
        if cramped:
            service.wait_for(lambda: "less than 1000000 MiB free" in service.log(), "the refusal")
            assert (agent.status()["state"], pinned(tree), stored(tree)) == ("Done", [a, b], [])
        write_files(tree, {SETTINGS: "pin-reserve-mib=1\n"})
        service.wait_for(lambda: stored(tree) == [a, b], "the pulls")

        write_manifests(manifests / "all.yaml", pool("worker"), *others)
        service.wait_for(lambda: pinned(tree) is None, "the end of the drop-in")
        service.wait_for(lambda: not (tree / STATE / "pins-changed").exists(), "the end of the round")
    assert stored(tree) == [a, b]


def test_upstreams_drop_in_stays_and_podman_takes_the_clusters_proxy(agent, tree, manifests, images, private):
    """Go's programs never ask a proxy for a loopback address, so the image has a name that is nobody's."""
    image = images[0].replace(private.host, "registry.invalid")
    theirs = f'[crio]\n  [crio.image]\n    pinned_images = ["{image}"]\n'
    write_manifests(manifests / "all.yaml", machine_config("50-a"), pool("worker", "a"),
                    image_set("a", image))

    with Front(private) as proxy:
        saved_on_windows = f"\ufeffHTTPS_PROXY=http://{proxy.host}\r\n"
        write_files(tree, {DROP_IN: theirs, "etc/mco/proxy.env": saved_on_windows})
        with agent.service("--from", manifests) as service:
            service.wait_for(lambda: "pinning images failed" in service.log(), "the round")
    assert "registry.invalid:443" in [request.path for request in proxy.requests]
    assert (tree / DROP_IN).read_text() == theirs


def test_a_faulty_or_missing_set_only_warns(agent, manifests):
    write_manifests(manifests / "all.yaml", machine_config("50-a"), pool("worker", "gone", "tagged"),
                    image_set("tagged", "user:hunter2@r.invalid/a:1"))
    gone, tagged = agent.plan(manifests).json["warnings"]
    assert "there is no PinnedImageSet gone" in gone
    assert "PinnedImageSet tagged: spec.pinnedImages[0].name" in tagged and "hunter2" not in tagged


@pytest.fixture
def create(cluster):
    """Makes an object that goes again with the test, and returns its path."""
    cluster.define(*(definition(GROUP, kind)
                     for kind in ("MachineConfigPool", "PinnedImageSet", "MachineConfigNode")))
    with ExitStack() as stack:
        def make(item):
            path = f"/apis/{API_VERSION}/{item['kind'].lower()}s"
            cluster.request("POST", path, item)
            stack.callback(cluster.request, "DELETE", f"{path}/{item['metadata']['name']}")
            return f"{path}/{item['metadata']['name']}"
        yield make


def test_a_node_pins_the_sets_of_each_pool_that_selects_it_and_reports_on_them(host, create, private, images):
    (a, b, c), tree, cluster = images, host.agent.root, host.cluster
    one, two = (f"{word}-{secrets.token_hex(4)}" for word in ("one", "two"))
    first = create(image_set(one, a))
    create(image_set(two, b))
    for name in one, two:
        create(pool(name, name, nodeSelector={"matchLabels": {name: ""}}))

    def label(**labels):
        cluster.request("PATCH", f"/api/v1/nodes/{host.name}", {"metadata": {"labels": labels}})

    status = ConfigNode(cluster, host.name).status

    def wait_for_generations(*expected):
        keys = "name", "desiredGeneration", "currentGeneration", "lastFailedGeneration"
        wait_for(lambda: [tuple(map(each.get, keys)) for each in status().get("pinnedImageSets", [])]
                 == list(expected), f"the generations {expected}")

    write_files(tree, {DROP_IN: "# an admin's\n"})
    label(**{one: ""})
    with host.settled_service() as service:
        wait_for_generations((one, 1, 1, None))
        assert pinned(tree) == stored(tree) == [a]

        # A pull that fails is tried again, and does not degrade the node.
        write_files(tree, {SECRET: auth_json(private.host, "wrong")})
        cluster.request("PATCH", first, {"spec": image_set(one, a, c)["spec"]})
        wait_for_generations((one, 2, 1, 2))
        assert f"pulling {c}" in status()["pinnedImageSets"][0]["lastFailedGenerationError"]
        write_files(tree, {SECRET: auth_json(private.host)})
        wait_for_generations((one, 2, 2, None))
        assert "Degraded" not in host.controller.values("state")

        label(**{one: None, two: ""})
        wait_for_generations((two, 1, 1, None))
        assert (pinned(tree), stored(tree)) == ([b], [a, b, c])
    assert (tree / STATE / "pins.replaced").read_text() == "# an admin's\n"
    assert encode_login() not in service.log()
    assert [path for _, path in private.requests()].count(f"/v2/a/manifests/{a.partition('@')[2]}") == 1
