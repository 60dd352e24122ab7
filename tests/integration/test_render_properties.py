"""The render is a function of the objects alone: not of their order, their files, or what came before."""

import base64
import json
import random
import shutil

import pytest
import yaml

from beds.agent import API_VERSION, ROLE_LABEL, Agent, file, machine_config, make_tree, write_files
from beds.cluster_configs import (KUBELET_CONF, cluster_object, feature_gate, gates_for, kubelet_config,
                                  os_config, render, runtime_config)
from beds.images import Stream, os_image_stream
from beds.plain import source_of, visible
from beds.release import cluster_version, controller_config
from beds.soak import SOAK

IMAGES = [f"registry.invalid/os@sha256:{digit * 64}" for digit in "abcd"]
KEY = "-----BEGIN PUBLIC KEY-----\n{}\n-----END PUBLIC KEY-----\n"
SEEDS = range(200 if SOAK else 8)


def some(rng, items):
    return rng.sample(items, rng.randint(1, len(items)))


def make_config(rng, name):
    """Few paths and names, so that the configs contend for them."""
    units = [{"name": unit, "contents": f"# {name}\n", "dropins": [{"name": f"{name}.conf", "contents": "#"}]}
             for unit in some(rng, ["a.service", "b.service"])]
    return machine_config(
        name, role=rng.choice(["worker", None]), kernelArguments=some(rng, ["a", "b=1", name]), units=units,
        files=[file(path, name, mode=rng.choice([0o600, 0o644])) for path in some(rng, ["/etc/a", "/etc/b"])],
        users=[{"name": "core", "sshAuthorizedKeys": [name]}])


def make_policy(rng, kind, name, scopes, **metadata):
    key = base64.b64encode(KEY.format(base64.b64encode(rng.randbytes(30)).decode()).encode()).decode()
    policy = cluster_object(kind, name, scopes=some(rng, scopes), policy={
        "rootOfTrust": {"policyType": "PublicKey", "publicKey": {"keyData": key}}})
    return {**policy, "metadata": {"name": name, **metadata}}


def make_mirrors(rng, kind, name, field):
    mirrors = [f"near{index}.invalid/shop" for index in range(4)]
    return cluster_object(kind, name, **{field: [{"source": source, "mirrors": some(rng, mirrors)} for source
                                                 in some(rng, ["reg.invalid/shop", "reg.invalid/docs"])]})


def make_objects(rng):
    """Of every kind that gives files. Any part of them renders, so long as it has the first."""
    base = yaml.safe_dump({"kind": "KubeletConfiguration", "maxPods": 1, "evictionHard": {"a": "1"}})
    return [
        *(make_config(rng, f"{number}-part") for number in rng.sample(range(120), 4)),
        machine_config("kubelet", files=[file(KUBELET_CONF, base)]),
        feature_gate(gates_for(**{name: rng.random() < 0.5 for name in some(rng, ["A", "B", "C"])})),
        cluster_version(desired={"version": "4.22.0"}),
        controller_config(clusterDNSIP="10.0.0.10"),
        cluster_object("Node", workerLatencyProfile="LowUpdateSlowReaction", cgroupMode="v2"),
        cluster_object("APIServer", tlsSecurityProfile={"type": rng.choice(["Old", "Modern"])}),
        kubelet_config({"maxPods": rng.randint(0, 3), "evictionHard": {"z": "1", "b": "2"},
                        "systemReserved": {"cpu": "1", "pid": "9"}}, logLevel=rng.randint(0, 10)),
        kubelet_config({"maxPods": 7}, name="other", pool="master"),
        runtime_config(logLevel="debug", pidsLimit=rng.randint(20, 99)),
        cluster_object("Image", registrySources={"insecureRegistries": ["near1.invalid"],
                                                 "blockedRegistries": ["z.invalid", "bad.invalid"]}),
        *(make_policy(rng, "ClusterImagePolicy", name, ["reg.invalid/shop", "*.b.invalid"]) for name in "ab"),
        *(make_policy(rng, "ImagePolicy", name, ["lab.invalid", "reg.invalid/docs"], namespace=namespace)
          for name in "ab" for namespace in ("qa", "dev")),
        *(make_mirrors(rng, "ImageDigestMirrorSet", name, "imageDigestMirrors") for name in "ab"),
        *(make_mirrors(rng, "ImageTagMirrorSet", name, "imageTagMirrors") for name in "ab"),
        {**make_mirrors(rng, "ImageContentSourcePolicy", "a", "repositoryDigestMirrors"),
         "apiVersion": "operator.openshift.io/v1alpha1"},
        {"apiVersion": API_VERSION, "kind": "MachineConfigPool", "metadata": {"name": "worker"}, "spec": {
            "machineConfigSelector": {"matchExpressions": [
                {"key": ROLE_LABEL, "operator": "NotIn", "values": ["master"]}]}}},
    ]


def shuffle_keys(rng, value):
    if isinstance(value, dict):
        return {key: shuffle_keys(rng, value[key]) for key in rng.sample(list(value), len(value))}
    return [shuffle_keys(rng, item) for item in value] if isinstance(value, list) else value


def scatter(rng, objects, directory):
    """Shuffles the objects, repeats some, and deals them out to files of any name, format and depth."""
    left = objects + rng.sample(objects, 2)
    rng.shuffle(left)
    shutil.rmtree(directory, ignore_errors=True)
    while left:
        count = rng.randint(1, 6)
        part, left = left[:count], left[count:]
        suffix, text = rng.choice([
            ("yaml", yaml.safe_dump_all(part, sort_keys=False)), ("json", "\n".join(map(json.dumps, part))),
            ("yml", json.dumps({"apiVersion": "v1", "kind": "List", "items": part}))])
        write_files(directory, {f"{rng.choice(['', 'a/', 'z/y/'])}{rng.randbytes(6).hex()}.{suffix}": text})
    return directory


@pytest.mark.parametrize("seed", SEEDS)
def test_any_order_naming_and_splitting_of_files_gives_the_same_bytes(agent, manifests, seed):
    rng = random.Random(seed)
    objects = make_objects(rng) + [
        os_image_stream(Stream("nine", *IMAGES[:2]), Stream("ten", *IMAGES[2:])),
        os_config(pre_built=rng.choice([None, IMAGES[2]]))]
    name = render(agent, *objects).json["metadata"]["name"]
    # The output keeps the order of a manifest's keys, so each run gets the same copies.
    objects = [shuffle_keys(rng, each) for each in objects * 2]
    expected = agent.run("render", "--from", source_of(agent, *objects)).stdout
    assert name in expected
    for path in (KUBELET_CONF, "01-ctrcfg-pidsLimit", "containers/policy.json", "crio/policies/qa.json",
                 "containers/registries.conf", "containers/registries.d"):
        assert path in expected

    for _ in range(4):
        assert agent.run("render", "--from", scatter(rng, objects, manifests)).stdout == expected


@pytest.mark.parametrize("seed", SEEDS[:len(SEEDS) // 4])
def test_any_order_of_arrival_gives_the_host_that_an_install_gives(agent, manifests, tmp_path, seed):
    rng = random.Random(seed)
    first, *rest = objects = make_objects(rng)
    installed = Agent(make_tree(tmp_path / "installed"))
    name = installed.apply(source_of(installed, *objects), "--os-backend", "none").json["current"]["config"]

    rng.shuffle(rest)
    for count in *sorted(rng.sample(range(1, len(rest)), 5)), len(rest):
        result = agent.apply(scatter(rng, [first, *rest[:count]], manifests), "--os-backend", "none")

    assert result.json["current"]["config"] == name
    assert visible(agent.root) == visible(installed.root)
    records = (each.root / "etc/machine-config-daemon/currentconfig" for each in (agent, installed))
    assert len({record.read_bytes() for record in records}) == 1
