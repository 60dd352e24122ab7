"""render --format containerfile, through the real buildah to a deployment."""

import gzip
import json
import tarfile

import pytest
import yaml

from beds.agent import Agent, file, machine_config, snapshot, write_files, write_manifests
from beds.builder import Builder, rpm_tools, shell_layer
from beds.cluster_configs import os_config
from beds.fleet import BareCluster, Fleet
from beds.images import (Directory, Stream, extension_tree, layer, os_image_stream, os_tree, push_image,
                         push_stream)
from beds.kube import MissingProgram
from beds.parts import missing
from beds.plain import source_of
from beds.process import CHECKOUT
from beds.rpm_host import RpmHost
from beds.rpms import el_tree, push_extensions, repository

EXAMPLES = CHECKOUT / "examples/layering"
BASE = "registry.invalid/os@sha256:" + "a" * 64
SECRET = "hunter2-" + "x" * 8
POLICY = "/etc/crio/policies/own.json"
ANCHORS = "/etc/pki/ca-trust/source/anchors"
# Its base64 ends as an assignment to a name with "psk" would.
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nMIIBpsKA0w==\n-----END CERTIFICATE-----\n"
SECRETS = machine_config(
    "40-secrets", kernelArguments=[f"rd.luks.key={SECRET}"],
    users=[{"name": "core", "passwordHash": SECRET, "sshAuthorizedKeys": [SECRET]}],
    directories=[{"path": "/etc/closed", "mode": 0o750}],
    units=[{"name": "own.service", "contents": "[Service]\nExecStart=/bin/true\n",
            "dropins": [{"name": "a.conf", "contents": f"[Service]\nEnvironment=A={SECRET}\n"}]}],
    files=[file("/var/lib/kubelet/config.json", json.dumps({"auths": {}, "note": SECRET})),
           file("/etc/private", SECRET, mode=0o640), file("/etc/closed/below/file", SECRET),
           file("/etc/tls.key", SECRET), file("/etc/binary", f"\0{SECRET}"),
           file("/etc/app.conf", f"password = {SECRET}"), file("/etc/cores", SECRET, user={"name": "core"}),
           file(f"{ANCHORS}/note", SECRET, mode=0o600), file("/etc/chrony.keys", f"1 SHA1 {SECRET}"),
           file(f"{ANCHORS}/both.pem", f"{CERTIFICATE}-----BEGIN PRIVATE KEY-----\n{SECRET}", mode=0o600),
           file("/etc/credstore/app", SECRET), file("/etc/pki/tls/private/pin", SECRET),
           file("/etc/cifs-credentials", SECRET), file("/etc/headers", f"Authorization: Basic {SECRET}"),
           file("/etc/addon.yaml", f"kind: Secret\ndata: {{a: {SECRET}}}"),
           file("/etc/proxy", f"http://user:{SECRET}@proxy.invalid")])


def layered(*steps, push="registry.invalid/built", **spec):
    made = os_config()
    made["spec"].update({"containerFile": [{"content": each} for each in steps], **spec})
    made["spec"]["renderedImagePushSpec"] = push
    return made


def write_context(agent, directory, *manifests, expect=0):
    return agent.run("render", "--format", "containerfile", "--output", directory, "--from",
                     source_of(agent, *manifests), expect=expect)


@pytest.fixture
def builder(tmp_path, registry, agent):
    return Builder(tmp_path / "builder", registry, agent)


def tiny_stream(registry, extensions):
    base = layer({**os_tree("1"), "etc/tool.conf": "the OS's", "etc/sudoers.d": Directory(0o750)})
    return push_stream(registry, "tiny-1", [base, shell_layer()], extensions)


def test_a_pipeline_builds_an_image_with_trees_and_the_agent_deploys_it(
        sysroot, registry, builder, manifests):
    agent = Agent(sysroot.path)
    stream = tiny_stream(registry, {
        **extension_tree("tool", "1"), **extension_tree("kernel-realtime", "1"),
        **extension_tree("unasked", "1"), "extensions/tool/usr/etc/tool.conf": "the extension's"})
    steps = "FROM configs AS final\nRUN cat /etc/motd /etc/issue >/usr/share/seen && tool >>/usr/share/seen"

    def want(*files):
        config = machine_config("50-own", extensions=["tool"], kernelType="realtime",
                                files=[file("/etc/motd", "hello\n"), file("/etc/sudoers.d/own", "#"), *files],
                                links=[{"path": "/etc/issue", "target": "motd"}])
        write_manifests(manifests / "pool.yaml", config, SECRETS, os_image_stream(stream),
                        layered(steps, push=f"{registry.host}/built:worker"))
        assert agent.apply(manifests).json["state"] == "Working"
        builder.run(EXAMPLES / "build.sh", manifests, "worker")

    want(file(POLICY, "1"))
    done = agent.apply(manifests).json
    root = sysroot.default
    assert done["state"] == "Done" and done["current"]["layeredImage"].startswith(f"{registry.host}/built@")
    assert (root / "usr/share/seen").read_text() == "hello\nhello\ntool for tiny 1\n"
    assert [path.name for path in (root / "usr/lib/modules").iterdir()] == ["1.0.0-realtime"]
    assert not (root / "usr/bin/unasked").exists()
    assert (root / "etc/tool.conf").read_text() == "the extension's"
    assert (root / "usr/etc/systemd/system/own.service").exists()
    assert (root / "etc/sudoers.d").stat().st_mode & 0o777 == 0o750
    assert (root / "etc/private").read_text() == SECRET

    blobs = [path.read_bytes() for path in registry.directory.rglob("blobs/**/data")]
    plain = [gzip.decompress(blob) if blob.startswith(b"\x1f\x8b") else blob for blob in blobs]
    assert any(done["current"]["config"].encode() in blob for blob in plain)
    assert not any(SECRET.encode() in blob for blob in plain)

    # With no MachineOSBuild, the image's label ties it to its config.
    objects = [each for each in yaml.safe_load_all((manifests / "pool.yaml").read_text())
               if each["kind"] != "MachineOSConfig"] + [os_config(done["current"]["layeredImage"])]
    for more, state in ([], "Done"), ([machine_config("60-more", files=[file("/etc/more", "")])], "Working"):
        assert agent.plan(source_of(agent, *objects, *more)).json["state"] == state

    # What a second build leaves behind costs no reboot, and the first one's copy of a dropped file goes.
    want(file("/etc/crio/policies/other.json", "2"))
    live = agent.apply(manifests, "--no-reboot").json
    assert (live["state"], sysroot.default) == ("Done", root) and "Reboot" not in live["disruption"]
    assert [path.name for path in (root / "etc/crio/policies").iterdir()] == ["other.json"]


def el_stream(registry):
    layers = layer(el_tree("10")), shell_layer(), layer(rpm_tools())
    return Stream("rhel-10", push_image(registry, "os", layers, labels={"containers.bootc": "1"}),
                  push_extensions(registry, repository("10")))


def test_a_pipeline_builds_an_image_with_packages_and_rpm_ostree_deploys_it(
        sysroot, registry, builder, manifests, monkeypatch):
    host = RpmHost(sysroot, manifests, monkeypatch)
    table = file("/etc/mcagent/packages.conf", "[extensions]\nown=absent\n[extensions el10]\nown=sysstat\n")
    config = machine_config("50-own", extensions=["ipsec", "own"], kernelType="realtime", files=[table],
                            **el_stream(registry).spec)
    write_manifests(manifests / "pool.yaml", config, layered(push=f"{registry.host}/built"))
    builder.run(EXAMPLES / "build.sh", manifests, "worker")

    assert host.agent.apply(manifests).json["state"] == "Done"
    root = host.sysroot.default
    assert (root / "usr/share/calls").read_text().splitlines() == [
        "install NetworkManager-libreswan libreswan sysstat", "cliwrap install-to-root /",
        "override remove kernel kernel-core kernel-modules kernel-modules-core --install=kernel-rt-core "
        "--install=kernel-rt-modules --install=kernel-rt-modules-extra"]
    assert (root / "usr/bin/sysstat").read_text() == "sysstat for 10\n"
    assert [path.name for path in (root / "usr/lib/modules").iterdir()] == ["10.0.0-realtime"]
    made_at_boot = (root / "usr/lib/tmpfiles.d/mcagent-extensions.conf").read_text()
    assert 'd "/var/log/sysstat" 700 root root -' in made_at_boot
    assert not list((root / "etc").glob("yum.repos.d/*"))


def test_a_build_fails_on_what_the_extensions_image_cannot_give(agent, registry, builder):
    def marker(name, text):
        return {f"extensions/{name}/usr/lib/extension-release.d/extension-release.{name}": text}

    trees = tiny_stream(registry, {**extension_tree("newer", "2"),
                                   **extension_tree("foreign", "1", os_id="other"),
                                   **marker("vax", "ID=_any\nARCHITECTURE=vax\n"),
                                   **marker("kernel-realtime", 'ID="_any"\n')})
    packages = el_stream(registry)
    for stream, spec, reason in (
        (trees, {"extensions": ["absent"]}, "has no absent; it offers: foreign"),
        (trees, {"extensions": ["newer"]}, "built for VERSION_ID=2, and the OS has VERSION_ID=1"),
        (trees, {"extensions": ["foreign"]}, "built for ID=other"),
        (trees, {"extensions": ["vax"]}, "built for ARCHITECTURE=vax"),
        (trees, {"kernelType": "realtime"}, "lacks usr/lib/modules/KVER/vmlinuz"),
        (Stream("mixed", trees.image, packages.extensions_image), {"extensions": ["sysstat"]}, "has neither"),
        (packages, {"extensions": ["absent"]}, "no packages are known for the extension absent"),
        (packages, {"extensions": ["kerberos", "sysstat"]}, "lacks libkadm5, which the extension kerberos"),
        (packages, {"kernelType": "64k-pages"}, "lacks kernel-64k-core"),
    ):
        config = machine_config("a", **stream.spec, **spec)
        write_context(agent, builder.directory / "context", config, layered())
        with pytest.raises(RuntimeError, match=reason):
            builder.run("buildah", "build", "context")


def test_the_job_builds_for_a_cluster_and_the_pool_then_moves(tmp_path, registry, builder):
    """The test plays the kubelet, and kubectl."""
    objects = {each["kind"]: each for each in yaml.safe_load_all((EXAMPLES / "job.yaml").read_text())}
    try:
        cluster = BareCluster(tmp_path / "cluster")
    except MissingProgram as error:
        missing(str(error))

    with cluster, Fleet(cluster, tmp_path, "worker") as fleet:
        cluster.apply(EXAMPLES / "job.yaml")
        cluster.request("POST", "/apis/batch/v1/namespaces/mcagent-build/jobs?fieldValidation=Strict",
                        {**objects["Job"], "metadata": {"name": "strict"}})
        fleet.put(layered(push=f"{registry.host}/built"))
        fleet.put(machine_config("50-own", osImageURL=tiny_stream(registry, {}).image,
                                 files=[file("/etc/motd", "hello")]))
        node = fleet.add("node")
        fleet.start()
        fleet.wait_for_condition("Updating", status="False", reason="WaitingForImage")
        assert node.read("/etc/motd") is None

        token = cluster.request("POST", "/api/v1/namespaces/mcagent-build/serviceaccounts/builder/token",
                                {"spec": {}})["status"]["token"]
        write_files(builder.directory, {
            "token": token, "ca.crt": cluster.ca_file.read_text(),
            "kubeconfig": objects["ConfigMap"]["data"]["kubeconfig"]
            .replace("kubernetes.default.svc", f"127.0.0.1:{cluster.port}")
            .replace("/var/run/secrets/kubernetes.io/serviceaccount", str(builder.directory))})
        for container in objects["Job"]["spec"]["template"]["spec"]["initContainers"]:
            builder.run(*(word.replace("=/config/", "=") for word in container["command"]))
        build = yaml.safe_load((builder.directory / "machineosbuild.yaml").read_text())
        cluster.request("POST", f"/apis/{build['apiVersion']}/machineosbuilds", build, {"token": token})

        assert fleet.wait_until_updated()["target"]["image"] == build["status"]["digestedImagePushSpec"]
        assert node.read("/etc/motd") == "hello"


def test_the_context_has_no_secret_and_names_what_it_leaves_out(agent, tmp_path):
    anchor = file(f"{ANCHORS}/own.crt", CERTIFICATE, mode=0o600)
    public = machine_config("50-own", osImageURL=BASE, files=[file("/etc/mötd", "", mode=0o755), anchor])
    write_context(agent, tmp_path / "a", SECRETS, public, layered())
    write_context(agent, tmp_path / "b", layered(), public, SECRETS)

    assert snapshot(tmp_path / "a") == snapshot(tmp_path / "b")
    assert not any(SECRET.encode() in path.read_bytes() for path in (tmp_path / "a").iterdir())
    with tarfile.open(tmp_path / "a/config.tar") as tar:
        assert {each.name: each.mode for each in tar} == {
            "etc/mötd": 0o755, anchor["path"][1:]: 0o600, "etc/systemd/system/own.service": 0o644}
    steps = (tmp_path / "a/Containerfile").read_text()
    assert "update-ca-trust" in steps
    assert all(f"#   {each['path']}: " in steps for each in SECRETS["spec"]["config"]["storage"]["files"])


@pytest.mark.parametrize("start", ["", "\ufeff"], ids=["plain", "byte-order mark"])
def test_the_packages_of_each_release_in_the_configs_table_are_listed(agent, tmp_path, start):
    table = file("/etc/mcagent/packages.conf", start + "[extensions el10]\r\nown=tmux\r\n")
    config = machine_config("a", osImageURL=BASE, baseOSExtensionsContainerImage=BASE, extensions=["own"],
                            files=[table])
    write_context(agent, tmp_path / "context", config, layered())

    assert "el10 extension own tmux" in (tmp_path / "context/packages").read_text().splitlines()


def test_an_earlier_context_is_replaced_and_other_files_stay(agent, tmp_path):
    context, plain = tmp_path / "context", machine_config("a", osImageURL=BASE)
    write_files(context, {"own": "kept", "packages": "the user's"})
    before = snapshot(context)
    assert "packages is not from an earlier render" in write_context(agent, context, plain, layered(),
                                                                     expect=1).stderr
    assert snapshot(context) == before

    (context / "packages").unlink()
    more = machine_config("b", extensions=["sysstat"], baseOSExtensionsContainerImage=BASE,
                          files=[file("/etc/motd", "x")])
    write_context(agent, context, plain, more, layered())
    assert len(snapshot(context)) == 7
    write_context(agent, context, plain, os_config())
    assert sorted(snapshot(context)) == ["Containerfile", "own"]

    assert "name a directory" in write_context(agent, context / "own", plain, layered(), expect=1).stderr
    assert "--output" in agent.run("render", "--format", "containerfile", expect=2).stderr


def test_a_context_that_does_not_list_its_files_is_replaced(agent, tmp_path):
    context, config = tmp_path / "context", machine_config("a", osImageURL=BASE)
    write_context(agent, context, config, layered())
    before = snapshot(context)
    mark, _, *steps = (context / "Containerfile").read_text().splitlines(keepends=True)
    write_files(context, {"Containerfile": "".join([mark, *steps])})
    write_context(agent, context, config, layered())
    assert snapshot(context) == before


@pytest.mark.parametrize("extensions", [[], ["sysstat"]], ids=["not needed", "needed"])
def test_a_file_that_the_user_adds_to_a_context_is_not_taken_for_the_renders(agent, tmp_path, extensions):
    context, plain = tmp_path / "context", machine_config("a", osImageURL=BASE)
    write_context(agent, context, plain, layered())
    write_files(context, {"packages": "the user's"})
    before = snapshot(context)

    more = machine_config("b", extensions=extensions, baseOSExtensionsContainerImage=BASE)
    result = write_context(agent, context, plain, more, layered(), expect=1)
    assert "packages is not from an earlier render" in result.stderr and snapshot(context) == before


@pytest.mark.parametrize("spec, objects, message", [
    ({}, [], "pool worker is not layered"),
    ({"osImageURL": ""}, [layered()], "no OS image to build on"),
    ({"osImageURL": "oci:/var/os"}, [layered()], "name an image in a registry"),
    ({"osImageURL": "a.invalid/os AS other"}, [layered()], "osImageURL"),
    ({"extensions": ["sysstat"]}, [layered()], "spec.extensions needs an extensions image"),
    ({"kernelType": "realtime"}, [layered()], "spec.kernelType needs an extensions image"),
    ({"extensions": ["a"], "baseOSExtensionsContainerImage": BASE,
      "files": [file("/etc/mcagent/packages.conf", "[extensions]\na=$(a)")]}, [layered()], "not the name"),
    ({}, [layered("RUN a", "RUN b")], "two entries for NoArch"),
    ({}, [layered("")], "has no content"),
    ({}, [layered("RUN a \\\n")], "ends in a backslash"),
    ({}, [layered(containerFile=[{"containerfileArch": "x86", "content": "RUN a"}])], "containerfileArch"),
    ({}, [layered(push="Not/Valid")], "spec.renderedImagePushSpec"),
    ({}, [layered(push=BASE)], "name a tag"),
])
def test_what_cannot_be_built_is_refused_and_nothing_is_written(agent, tmp_path, spec, objects, message):
    config = machine_config("a", **{"osImageURL": BASE, **spec})
    assert message in write_context(agent, tmp_path / "context", config, *objects, expect=1).stderr
    assert not (tmp_path / "context").exists()


def test_steps_for_one_architecture_and_a_pre_built_base_get_a_warning(agent, tmp_path):
    config = os_config(pre_built=BASE)
    config["spec"]["containerFile"] = [{"containerfileArch": "ARM64", "content": "RUN only-arm"}]
    warnings = write_context(agent, tmp_path / "context", config).stderr
    assert "for ARM64 is left out" in warnings and "starts from the pre-built image" in warnings
    assert "only-arm" not in (tmp_path / "context/Containerfile").read_text()
