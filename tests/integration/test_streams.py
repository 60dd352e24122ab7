"""Which stream a host is on, pins, and what `status` and `streams` say of them."""

import itertools
import json
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from beds.agent import (Agent, binary, environment, file, machine_config, make_tree, snapshot, write_files,
                        write_manifests)
from beds.images import Stream, layer, os_image_stream, push_image
from beds.kube import GROUP, MINIMAL_CRD, ApiError
from beds.parts import need
from beds.plain import source_of
from beds.process import run, wait_for
from beds.registry import insecure_registries_conf
from beds.release import default_stream, image_stream, pool_on, push_named_stream
from beds.release_fixtures import nine_fixture, reach_registry, shared_registry, ten_fixture  # noqa: F401

NOBODY = 65534
CONFIG = machine_config("50-motd", files=[file("/etc/motd", "hello\n")])
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def streams(agent, *manifests, options=(), expect=0):
    return agent.run("streams", "--json", "--from", source_of(agent, *manifests), *options,
                     expect=expect).json


def marks(report):
    return {each["name"]: [mark for mark in ("default", "booted", "desired") if each[mark]]
            for each in report["streams"]}


def in_use(agent):
    status = agent.status()
    return status["state"], status["current"]["stream"], status["desired"]["stream"]


@pytest.mark.slow
def test_status_keeps_the_old_stream_until_the_switch_is_verified(sysroot, nine, ten):
    agent, release = Agent(sysroot.path), image_stream(nine, ten, version="4.22.0")
    agent.apply(source_of(agent, CONFIG, release))
    assert in_use(agent) == ("Done", "rhel-9", "rhel-9")

    moved = CONFIG, release, pool_on("rhel-10")
    agent.run("pause")
    agent.apply(source_of(agent, *moved))
    assert in_use(agent) == ("Working", "rhel-9", "rhel-10")
    agent.run("resume")
    agent.apply(source_of(agent, *moved), "--no-reboot")
    assert in_use(agent) == ("Working", "rhel-9", "rhel-10")
    assert marks(streams(agent, *moved)) == {"rhel-9": ["default", "booted"], "rhel-10": ["desired"]}

    agent.apply(source_of(agent, *moved))
    assert in_use(agent) == ("Done", "rhel-10", "rhel-10")
    assert marks(streams(agent, *moved)) == {"rhel-9": ["default"], "rhel-10": ["booted", "desired"]}


@pytest.mark.slow
def test_status_keeps_naming_the_target_stream_that_only_a_label_gives(sysroot, nine, ten):
    """As with a cluster's rendered configs."""
    agent = Agent(sysroot.path)
    agent.apply(source_of(agent, machine_config("50-os", **nine.spec)))
    agent.run("pause")
    for _ in "the pass that stages", "a later one":
        agent.apply(source_of(agent, machine_config("50-os", **ten.spec)))
        assert in_use(agent) == ("Working", "rhel-9", "rhel-10")


@pytest.mark.slow
def test_status_keeps_the_stream_through_a_switch_that_fails_and_a_source_that_does(sysroot, nine, ten):
    agent, release = Agent(sysroot.path), image_stream(nine, ten)
    agent.apply(source_of(agent, CONFIG, release, pool_on("rhel-10")))
    lacking = machine_config("60-os", extensions=["sysstat"])
    for manifests in [lacking, pool_on("rhel-9")], [pool_on("rhel-11")]:
        result = agent.apply(source_of(agent, CONFIG, release, *manifests), expect=1)
        assert result.json["current"]["stream"] == agent.status()["current"]["stream"] == "rhel-10"


@pytest.mark.slow
def test_status_gives_an_inherited_stream_by_its_listed_name(sysroot, nine, ten):
    """The image's own label says rhel-10."""
    agent = Agent(sysroot.path)
    listed = os_image_stream(nine, Stream("next", ten.image, ten.extensions_image))
    agent.apply(source_of(agent, CONFIG, listed, pool_on("next")), "--pool", "edge")
    assert in_use(agent) == ("Done", "next", "next")
    assert "stream next" in agent.run("status").stdout

    agent.apply(source_of(agent, CONFIG, listed), "--pool", "edge", "--no-reboot")
    assert in_use(agent) == ("Working", "next", "rhel-9")


@pytest.mark.slow
def test_a_pin_holds_through_a_new_release_and_status_keeps_telling_of_it(sysroot, registry, nine, ten):
    agent, pin = Agent(sysroot.path), machine_config("90-forgotten", osImageURL=ten.image)
    for stream in nine, push_named_stream(registry, "rhel-9", "9.1"):
        source = source_of(agent, CONFIG, pin, image_stream(stream))
        for _ in "the update", "a pass with nothing to do":
            agent.apply(source)
            status = agent.status()
            assert (status["state"], status["current"]["image"]) == ("Done", ten.image)
            [warning] = [each for each in status["warnings"] if "pins the OS" in each]
            assert "MachineConfig 90-forgotten" in warning and f"rhel-9, which has {stream.image}" in warning
            assert warning in agent.run("status").stdout

    agent.apply(source_of(agent, CONFIG, image_stream(stream)))
    assert agent.status()["current"]["image"] == stream.image and "pins" not in str(agent.status())


def test_status_tells_of_the_new_release_although_a_pin_leaves_nothing_to_change(agent, registry, nine, ten):
    pin = machine_config("90-forgotten", **ten.spec)
    for stream in nine, push_named_stream(registry, "rhel-9", "9.1"):
        agent.apply(source_of(agent, pin, image_stream(stream)), "--os-backend", "none")
        assert f"which has {stream.image}" in "\n".join(agent.status()["warnings"])


def test_a_pin_on_worker_is_refused_for_a_custom_pool_on_another_stream(agent, nine, ten):
    source = source_of(agent, machine_config("90-pin", osImageURL=nine.image), pool_on("rhel-10", "edge"),
                       image_stream(nine, ten), default_stream("rhel-9"))
    [problem] = agent.plan(source, "--pool", "edge", "--os-backend", "none", expect=1).json["problems"]
    assert "MachineConfig 90-pin" in problem["message"] and "stream rhel-10" in problem["message"]


def test_the_old_image_of_a_generated_config_is_no_pin(agent, nine, ten):
    generated = machine_config("99-generated", **nine.spec)
    generated["metadata"]["annotations"] = {f"{GROUP}/generated-by-controller-version": "abc"}
    report = streams(agent, generated, image_stream(nine, ten), pool_on("rhel-10"))
    assert report["desired"] == {"stream": "rhel-10", "image": ten.image}
    assert (report["pin"], report["warnings"]) == (None, [])


def test_the_last_image_that_is_set_wins_in_any_file_order_and_is_named(agent, manifests, nine, ten):
    configs = [machine_config("10-first", osImageURL=nine.image),
               machine_config("20-last", osImageURL=ten.image), machine_config("30-empty", osImageURL="")]
    for order in itertools.permutations(configs):
        for index, config in enumerate(order):
            write_manifests(manifests / f"{index}.yaml", config)
        report = agent.plan(manifests, "--os-backend", "none").json
        assert report["desired"]["image"] == ten.image
        assert any("10-first" in each and "MachineConfig 20-last comes later" in each
                   for each in report["warnings"])
    assert streams(agent, *configs)["pin"]["config"] == "20-last"


def test_a_listed_stream_that_a_cluster_would_refuse_warns_at_its_line(agent, nine):
    listed = os_image_stream(nine, Stream("Old_One", "Not an image", nine.extensions_image))
    source = source_of(agent, CONFIG, listed)
    lines = source.read_text().splitlines()
    warnings = agent.run("render", "--from", source).stderr.splitlines()
    for text, warning in zip(("Old_One", "Not an image"), warnings, strict=True):
        number = next(index for index, line in enumerate(lines, 1) if text in line)
        assert f"50-test.yaml:{number}: OSImageStream cluster" in warning and text in warning


def test_streams_lists_versions_images_extensions_and_kernels(agent, nine, ten):
    report = streams(agent, image_stream(nine, ten), default_stream("rhel-9"), pool_on("rhel-10", "edge"),
                     options=["--pool", "edge"])
    assert report == {
        "streams": [
            {"name": "rhel-10", "version": "10", "image": ten.image, "extensionsImage": ten.extensions_image,
             "extensions": ["sysstat", "usbguard"], "kernels": ["default", "realtime"],
             "default": False, "booted": False, "desired": True},
            {"name": "rhel-9", "version": "9", "image": nine.image, "extensionsImage": nine.extensions_image,
             "extensions": ["usbguard"], "kernels": ["default"],
             "default": True, "booted": False, "desired": False}],
        "default": "rhel-9", "booted": {"stream": None, "image": None},
        "desired": {"stream": "rhel-10", "image": ten.image}, "pin": None, "problems": [], "warnings": []}


def test_streams_prints_a_table_and_the_pin(agent, nine, ten):
    source = source_of(agent, os_image_stream(nine, ten), machine_config("90-pin", osImageURL=ten.image))
    lines = agent.run("streams", "--from", source).stdout.splitlines()
    assert lines[:3] == ["STREAM   VERSION  STATUS   KERNELS           EXTENSIONS",
                         "rhel-10  10       -        default,realtime  sysstat,usbguard",
                         "rhel-9   9        default  default           usbguard"]
    assert f"           extensions {nine.extensions_image}" in lines
    assert lines[-4:] == [f"Desired:   image {ten.image}", "Pinned:    by MachineConfig 90-pin",
                          "Otherwise: stream rhel-9", f"           image {nine.image}"]


def test_a_stream_whose_images_cannot_be_read_is_still_listed(agent, registry, nine):
    gone = Stream("gone", f"{registry.host}/gone/os:1", f"{registry.host}/gone/extensions:1")
    report = streams(agent, os_image_stream(nine, gone))
    assert [(each["name"], each["version"], each["extensions"], each["kernels"])
            for each in report["streams"]] == [("gone", None, None, None),
                                               ("rhel-9", "9", ["usbguard"], ["default"])]
    assert len(report["warnings"]) == 2 and all("stream gone" in each for each in report["warnings"])


def test_a_stream_without_an_extensions_image_offers_the_default_kernel(agent, nine):
    [stream] = streams(agent, os_image_stream(Stream("bare", nine.image, "")))["streams"]
    assert (stream["extensionsImage"], stream["extensions"], stream["kernels"]) == (None, [], ["default"])


def test_streams_lists_the_choices_of_a_pool_that_chose_none_of_them(agent, nine):
    report = streams(agent, os_image_stream(nine), pool_on("rhel-11"), expect=1)
    assert marks(report) == {"rhel-9": ["default"]}
    assert [each["code"] for each in report["problems"]] == ["StreamUnavailable"]


@pytest.mark.slow
def test_streams_reads_what_an_rpm_repository_offers(agent, registry, nine, tmp_path):
    need("rpmbuild")
    need("createrepo_c")
    (tmp_path / "usbguard.spec").write_text(
        "Name: usbguard\nVersion: 1\nRelease: 1.el9\nSummary: -\nLicense: MIT\n%description\n%files\n")
    run("rpmbuild", "-bb", f"--define=_topdir {tmp_path}/rpm", tmp_path / "usbguard.spec")
    packages = tmp_path / "rpm/RPMS" / platform.machine()
    run("createrepo_c", packages)
    files = {f"usr/share/rpm-ostree/extensions/{path.relative_to(packages)}": path.read_bytes()
             for path in packages.rglob("*") if path.is_file()}
    stream = Stream("rhel-9", nine.image, push_image(registry, "rpms", [layer(files)]))

    [listed] = streams(agent, os_image_stream(stream))["streams"]
    assert (listed["extensions"], listed["kernels"]) == (["usbguard"], ["default"])


@pytest.mark.slow
def test_streams_knows_the_booted_stream_with_any_back_end_and_writes_nothing(sysroot, registry, nine):
    agent = Agent(sysroot.path)
    agent.apply(source_of(agent, CONFIG, image_stream(nine)))
    newer = image_stream(push_named_stream(registry, "rhel-9", "9.1"))
    before = snapshot(sysroot.path)
    for backend in "auto", "ostree", "rpm-ostree", "none":
        report = streams(agent, newer, options=["--os-backend", backend])
        assert report["booted"] == {"stream": "rhel-9", "image": nine.image}
    assert snapshot(sysroot.path) == before


def test_streams_needs_no_root(registry, ten):
    with tempfile.TemporaryDirectory() as name:
        place = Path(name)
        place.chmod(0o755)
        root = make_tree(place / "tree")
        write_files(root, {"etc/containers/registries.conf": insecure_registries_conf(registry.host)})
        write_manifests(root / "etc/mcagent/manifests.d/all.yaml", CONFIG, image_stream(ten))
        Agent(root).run("--once", "--apply", "--os-backend", "none")
        done = subprocess.run([shutil.copy(binary(), place), "streams", "--json", "--root", root], check=True,
                              user=NOBODY, group=NOBODY, extra_groups=[], capture_output=True, cwd=place,
                              env={**environment(), "HOME": name})
    report = json.loads(done.stdout)
    [stream] = report["streams"]
    assert (stream["version"], stream["kernels"]) == ("10", ["default", "realtime"])
    [warning] = report["warnings"]
    assert "may keep an earlier default stream" in warning


def ask_cluster(host):
    return host.agent.run("streams", "--json", "--kubeconfig", host.kubeconfig, "--node-name", host.name).json


def succeeds(cluster, *request):
    try:
        return cluster.request(*request)
    except ApiError:
        return None


@pytest.fixture(params=["v1", "v1alpha1"])
def cluster_streams(request, cluster, nine, ten):
    """The cluster's OSImageStream, of a definition that serves only one version."""
    definition = yaml.safe_load(MINIMAL_CRD.replace("machineconfigs", "osimagestreams").replace(
        "MachineConfig", "OSImageStream").replace("name: v1", f"name: {request.param}"))
    cluster.request("POST", DEFINITIONS, definition)
    path = f"/apis/{GROUP}/{request.param}/osimagestreams"
    listed = {**os_image_stream(nine, ten), "apiVersion": f"{GROUP}/{request.param}"}
    wait_for(lambda: succeeds(cluster, "POST", path, listed), "the definition to be served")
    yield
    own = f"{DEFINITIONS}/osimagestreams.{GROUP}"
    cluster.request("DELETE", own)
    wait_for(lambda: not succeeds(cluster, "GET", own), "the definition to go")


def test_a_cluster_without_streams_shows_the_desired_image(host, ten):
    host.controller.set_desired(host.create_config("ten", **ten.spec))
    report = ask_cluster(host)
    assert (report["streams"], report["warnings"]) == ([], [])
    assert report["desired"] == {"stream": None, "image": ten.image}


def test_streams_lists_the_clusters_and_finds_the_desired_one_by_its_image(host, cluster_streams, ten):
    host.controller.set_desired(host.create_config("ten", **ten.spec))
    report = ask_cluster(host)
    assert marks(report) == {"rhel-9": ["default"], "rhel-10": ["desired"]}
    assert (report["streams"][0]["kernels"], report["warnings"]) == (["default", "realtime"], [])
    assert host.writes() == 0
