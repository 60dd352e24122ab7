"""Finding the streams of a release, on a real registry."""

import json
import signal

import pytest

from beds.agent import environment, file, machine_config, snapshot, write_files
from beds.images import STREAM_LABEL, Stream, Symlink, layer, os_image_stream, push_image
from beds.plain import source_of
from beds.process import CHECKOUT, Daemon
from beds.registry import digest_of, insecure_registries_conf
from beds.registry_fixtures import access, authority_fixture, private_fixture  # noqa: F401
from beds.release import (EXTENSIONS_LABELS, OS_LABELS, REFERENCES, base_images, cluster_version,
                          controller_config, default_stream, image_stream, os_images_config_map, pool_on,
                          push_named_stream, push_release, references_layer, tag)
from beds.release_fixtures import nine_fixture, reach_registry, shared_registry, ten_fixture  # noqa: F401

CACHE = "var/lib/mcagent/images.json"
REGISTRIES_CONF = "/etc/containers/registries.conf"
CONFIG = machine_config("50-motd", files=[file("/etc/motd", "hello\n")])


def render(agent, *manifests, expect=0):
    return agent.run("render", "--json", "--from", source_of(agent, CONFIG, *manifests), expect=expect)


def apply(agent, *manifests, expect=0):
    return agent.apply(source_of(agent, CONFIG, *manifests), "--os-backend", "none", expect=expect)


def images_of(result):
    return {key: result.json["spec"][key] for key in ("osImageURL", "baseOSExtensionsContainerImage")}


def listed(agent, *manifests):
    """Each stream's images by its name, and the warnings."""
    report = agent.run("streams", "--json", "--from", source_of(agent, *manifests), expect=None).json
    streams = [Stream(each["name"], each["image"], each["extensionsImage"]) for each in report["streams"]]
    return streams, "\n".join(report["warnings"])


def requests_during(registry, action):
    before = len(registry.requests())
    action()
    return [path for _, path in registry.requests()[before:]]


def labelled(registry, name, labels):
    return push_image(registry, "labelled", [layer({"name": name})], labels=labels)


@pytest.mark.parametrize("describe", [
    pytest.param(lambda release, ten: [image_stream(ten)], id="ImageStream"),
    pytest.param(lambda release, ten: [controller_config(releaseImage=release)], id="ControllerConfig"),
    pytest.param(lambda release, ten: [cluster_version(desired={"image": release})], id="ClusterVersion"),
    pytest.param(lambda release, ten: [default_stream("rhel-10", "v1", release)], id="v1"),
    pytest.param(lambda release, ten: [default_stream(None, "v1alpha1", release)], id="v1alpha1"),
    pytest.param(lambda release, ten: [controller_config(**base_images(ten))], id="base-images"),
    pytest.param(lambda release, ten: [os_images_config_map(ten)], id="ConfigMap"),
])
def test_each_way_to_name_a_release_gives_its_stream(agent, registry, ten, describe):
    result = render(agent, *describe(push_release(registry, ten), ten))
    assert images_of(result) == ten.spec
    assert result.json["metadata"]["annotations"]["mcagent/stream"] == "rhel-10"
    assert result.stderr == ""


def test_the_example_release_gives_its_default_stream(agent, registry):
    labels = {STREAM_LABEL: "debian-13"}
    push_image(registry, "os/debian", [layer({})], tag="13", labels={**labels, **OS_LABELS})
    push_image(registry, "os/debian-extensions", [layer({})], tag="13",
               labels={**labels, **EXTENSIONS_LABELS})
    text = (CHECKOUT / "examples/release.yaml").read_text().replace("registry.example.com", registry.host)
    result = agent.run("streams", "--json", "--from", "-", stdin=text)
    assert result.json["desired"] == {"stream": "debian-13", "image": f"{registry.host}/os/debian:13"}


def test_labels_and_not_tag_names_pair_the_images(agent, registry, nine, ten):
    def image(name, stream, labels):
        return labelled(registry, name, {STREAM_LABEL: stream, **labels})

    newer = image("newer", "rhel-9", {"containers.bootc": "TRUE", **EXTENSIONS_LABELS})
    streams, warnings = listed(agent, image_stream(nine, tags=[
        tag("stream-coreos-extensions", ten.image),
        tag("anything", ten.extensions_image,
            **{"io.openshift.build.source-location": "https://github.com/openshift/os"}),
        tag("rhel-coreos-newer", newer),
        tag("cluster-dns", image("no candidate", "rhel-10", OS_LABELS)),
        {"name": "rhel-coreos-alias", "from": {"kind": "ImageStreamTag", "name": "not an image"}},
        tag("rhel-coreos-unlabelled", labelled(registry, "no stream", OS_LABELS)),
        tag("rhel-coreos-roleless", image("no role", "rhel-10", {})),
        tag("rhel-coreos-half", image("half", "lonely", OS_LABELS)),
        tag("rhel-coreos-misnamed", image("misnamed", "Not_A_Name", OS_LABELS)),
    ]))
    assert streams == [ten, Stream("rhel-9", newer, nine.extensions_image)]
    assert "stream lonely has no extensions image" in warnings and '"Not_A_Name"' in warnings


def test_the_releases_stream_replaces_the_base_images_of_its_name(agent, registry, nine, ten):
    older = push_named_stream(registry, "rhel-9", "8")
    streams, _ = listed(agent, image_stream(nine), controller_config(**base_images(older)),
                        os_images_config_map(ten))
    assert streams == [ten, nine]


def test_base_images_without_labels_serve_only_while_no_stream_is_asked_for(agent, registry):
    plain = Stream("", labelled(registry, "os", {}), labelled(registry, "extensions", {}))
    release = controller_config(**base_images(plain))
    assert images_of(render(agent, release)) == plain.spec
    for asking in pool_on("rhel-9"), default_stream("rhel-9"):
        assert "the release has no stream" in render(agent, release, asking, expect=1).stderr


def test_a_supplied_status_is_taken_as_it_stands_and_no_registry_is_asked(agent, registry, nine, ten):
    manifests = os_image_stream(nine), image_stream(ten)
    assert requests_during(registry, lambda: render(agent, *manifests)) == []
    result = render(agent, *manifests)
    assert images_of(result) == nine.spec
    assert "ImageStream 1.0.0: skipped" in result.stderr


def test_the_releases_imagestream_is_picked_by_its_tag(agent, nine, ten):
    unrelated = image_stream(ten, version="tools")
    del unrelated["spec"]["tags"][0]
    for manifests in (unrelated, image_stream(nine)), (image_stream(nine), unrelated):
        result = render(agent, *manifests)
        assert images_of(result) == nine.spec
        assert "ImageStream tools: skipped" in result.stderr


def test_two_releases_are_refused_with_both_places(agent, nine, ten):
    message = render(agent, image_stream(nine), image_stream(ten, version="2.0.0"), expect=1).stderr
    assert "ImageStream 1.0.0" in message and "ImageStream 2.0.0" in message and "keep one" in message

    message = render(agent, controller_config(releaseImage=nine.image),
                     cluster_version(desired={"image": ten.image}), expect=1).stderr
    assert "ControllerConfig" in message and "ClusterVersion" in message and "make them agree" in message


@pytest.mark.parametrize("manifest, words", [
    (controller_config(releaseImage=["a"]), "spec.releaseImage is a list"),
    (controller_config(releaseImage="Not an image"), "InvalidImageReference"),
    (controller_config(baseOSContainerImage="Not an image"), "InvalidImageReference"),
    (image_stream(tags=[{"name": "rhel-coreos", "from": {"kind": "DockerImage"}}]), "names no image"),
    (image_stream(tags=[{"name": "rhel-coreos", "from": {"kind": "dockerimage", "name": "Not an image"}}]),
     "from.kind: DockerImage"),
    (image_stream(tags=[tag("rhel-coreos", "Not an image")] * 201), "more than 200"),
])
def test_a_faulty_release_is_refused_at_its_line(agent, manifest, words):
    errors = render(agent, manifest, expect=1).stderr.splitlines()
    assert any(words in line and "50-test.yaml:" in line and manifest["kind"] in line for line in errors)


@pytest.mark.parametrize("version, others, default", [
    pytest.param("4.22.0", [], "rhel-9", id="version-4"),
    pytest.param("5.0.0", [], "rhel-10", id="later-version"),
    pytest.param("5.1.0", [cluster_version(history=[{"version": "5.1.0"}, {"version": "4.20.1"}])], "rhel-9",
                 id="installed-at-4"),
    pytest.param("4.22.0-okd-scos.1", [], "centos-10", id="okd"),
    pytest.param("4.22.0", [default_stream("rhel-10")], "rhel-10", id="chosen"),
    pytest.param("4.22.0", [default_stream(None, "v1alpha1")], "rhel-9", id="empty-spec"),
])
def test_the_default_follows_the_version_unless_one_is_chosen(agent, registry, nine, ten, version, others,
                                                              default):
    streams = [nine, ten, push_named_stream(registry, "centos-10", "10")]
    release = controller_config(releaseImage=push_release(registry, *streams, version=version))
    assert images_of(render(agent, release, *others)) == next(s.spec for s in streams if s.name == default)


def test_a_new_release_does_not_move_a_host_off_its_default(agent, nine, ten):
    apply(agent, image_stream(nine, ten, version="4.22.0"))
    (agent.root / CACHE).unlink()
    upgraded = image_stream(nine, ten, version="5.0.0")
    assert images_of(render(agent, upgraded)) == nine.spec
    assert images_of(render(agent, upgraded, default_stream("rhel-10"))) == ten.spec


def test_a_default_that_cannot_be_told_or_found_is_refused_with_the_choices(agent, nine, ten):
    for manifests in [image_stream(nine, ten, version="latest")], [image_stream(nine, ten),
                                                                   default_stream("rhel-11")]:
        assert "one of rhel-10, rhel-9" in render(agent, *manifests, expect=1).stderr


def test_a_release_seen_before_needs_no_registry_and_a_new_one_is_inspected_once(agent, registry, nine, ten):
    first = controller_config(releaseImage=push_release(registry, nine, version="4.1.0"))
    second = controller_config(releaseImage=push_release(registry, nine, ten, version="4.2.0"))
    apply(agent, first)
    for again in apply, render:
        assert requests_during(registry, lambda: again(agent, first)) == []

    asked = requests_during(registry, lambda: apply(agent, second))
    manifests = [path.split("/manifests/")[0] for path in asked if "/manifests/" in path]
    assert sorted(manifests) == ["/v2/release", "/v2/rhel-10/extensions", "/v2/rhel-10/os"]
    for release in second, first:
        assert requests_during(registry, lambda: apply(agent, release)) == []


@pytest.mark.slow
def test_the_service_inspects_a_release_once_for_all_its_passes(agent, registry, nine):
    source = source_of(agent, CONFIG, controller_config(releaseImage=push_release(registry, nine)))

    def serve():
        with agent.service("--from", source, "--os-backend", "none") as daemon:
            daemon.wait_for(lambda: (agent.root / "etc/motd").exists(), "the config was applied")

    asked = requests_during(registry, serve)
    assert len([path for path in asked if "/manifests/" in path]) == 3


def test_a_release_named_by_tag_is_looked_up_each_time(agent, registry, nine, ten):
    release = controller_config(releaseImage=f"{registry.host}/release:moving")
    for stream in nine, ten:
        push_release(registry, stream, version="moving")
        assert apply(agent, release).json["desired"]["stream"] == stream.name


def test_only_an_apply_that_succeeds_writes_the_cache(agent, nine):
    before = snapshot(agent.root)
    source = source_of(agent, CONFIG, image_stream(nine))
    for command in "--once", "render", "streams":
        agent.run(command, "--from", source, "--os-backend", "none")
    unknown_owner = machine_config("60-bad", files=[file("/etc/bad", "", user={"name": "nobody-here"})])
    assert apply(agent, image_stream(nine), unknown_owner, expect=1).codes == ["UnknownAccount"]
    assert snapshot(agent.root) == before

    apply(agent, image_stream(nine))
    assert (agent.root / CACHE).is_file()


@pytest.mark.parametrize("damage", [
    pytest.param(lambda text: text[:len(text) // 2], id="cut"),
    pytest.param(lambda text: text.replace("rhel-9", "rhel-8"), id="still-json"),
    pytest.param(lambda text: text.replace('"format":1', '"format":2'), id="newer"),
    pytest.param(lambda text: text + " " * 2**20, id="too-large"),
    pytest.param(lambda text: "[]", id="other-shape"),
])
def test_a_damaged_cache_is_a_miss_and_is_mended(agent, nine, damage):
    apply(agent, image_stream(nine))
    sound = (agent.root / CACHE).read_text()
    (agent.root / CACHE).write_text(damage(sound))
    assert apply(agent, image_stream(nine)).json["desired"]["stream"] == "rhel-9"
    assert (agent.root / CACHE).read_text() == sound


def test_a_full_cache_drops_what_was_used_longest_ago(agent, nine, ten):
    apply(agent, image_stream(nine))
    used = json.loads((agent.root / CACHE).read_text())["entries"]
    entries = {**used, **{f"labels sha256:{number:064}": {} for number in range(254)}}
    canonical = json.dumps(entries, sort_keys=True, separators=(",", ":")) + "\n"
    checksum = digest_of(canonical.encode()).removeprefix("sha256:")
    (agent.root / CACHE).write_text(json.dumps({"format": 1, "sha256": checksum, "entries": entries}))

    apply(agent, image_stream(nine, ten))
    kept = json.loads((agent.root / CACHE).read_text())["entries"]
    assert len(kept) == 256
    assert set(entries) - set(kept) == {f"labels sha256:{number:064}" for number in (0, 1)}


@pytest.mark.slow
def test_a_registry_that_is_briefly_down_is_tried_again(agent, registry, nine, ten, tmp_path):
    source = source_of(agent, CONFIG, image_stream(nine, ten, version="4.22.0"))
    registry.stop()
    try:
        run = Daemon(agent.command("render", "--from", source), tmp_path / "log", environment())
        run.wait_for(lambda: "trying again" in run.log(), "it met the outage")
        # Or a slow start of the registry would use up its tries.
        run.process.send_signal(signal.SIGSTOP)
    finally:
        registry.start()
    run.process.send_signal(signal.SIGCONT)
    assert run.process.wait() == 0, run.log()
    assert f"osImageURL: {nine.image}" in run.log().replace('"', "")


@pytest.mark.slow
def test_an_unreadable_image_gives_no_shorter_list_and_no_interim_config(agent, registry, nine, ten):
    """With rhel-9 passed over, rhel-10 would be the only stream, the default, and the base image too."""
    missing = Stream("rhel-9", f"{registry.host}/rhel-9/os@sha256:{'0' * 64}", nine.extensions_image)
    before = snapshot(agent.root)
    result = apply(agent, image_stream(missing, ten, version="4.22.0"), controller_config(**base_images(ten)),
                   expect=1)
    assert result.codes == ["ImagePullFailed"]
    assert missing.image in result.json["problems"][0]["message"]
    assert result.json["desired"]["image"] is None
    assert snapshot(agent.root) == before


def test_only_the_layers_down_to_the_references_are_downloaded(agent, registry, nine, ten):
    layers = [layer({"usr/bin/operator": "large"}), references_layer(ten), references_layer(nine),
              layer({"release-manifests/other": ""})]
    release = controller_config(releaseImage=push_image(registry, "release", layers))
    asked = " ".join(requests_during(registry, lambda: render(agent, release)))
    assert [each.digest in asked for each in layers] == [False, False, True, True]
    assert images_of(render(agent, release)) == nine.spec


@pytest.mark.parametrize("top, words", [
    pytest.param({"release-manifests/.wh.image-references": ""}, "has no file", id="whiteout"),
    pytest.param({".wh.release-manifests": ""}, "has no file", id="directory-whiteout"),
    pytest.param({"release-manifests/.wh..wh..opq": ""}, "has no file", id="opaque"),
    pytest.param({REFERENCES: Symlink("/etc/passwd")}, "has no file", id="symlink"),
    pytest.param({REFERENCES: "{}"}, "is no ImageStream", id="other-object"),
    pytest.param({REFERENCES: '{"spec": '}, "image-references:1", id="cut"),
    pytest.param({REFERENCES: " " * (4 * 2**20 + 1)}, "above the limit", id="too-large"),
])
def test_a_release_image_without_sound_references_is_refused(agent, registry, nine, top, words):
    image = push_image(registry, "release", [references_layer(nine), layer(top)])
    message = render(agent, controller_config(releaseImage=image), expect=1).stderr
    assert words in message and image in message and "ControllerConfig" in message


def test_a_release_layer_that_does_not_match_its_digest_is_refused(agent, registry, nine):
    sound = references_layer(nine, version="1.2.3-damaged")
    image = push_image(registry, "release", [sound])
    # The time in gzip's header: the archive still reads as before.
    registry.blob_path(sound.digest).write_bytes(sound.blob[:4] + b"\x01" + sound.blob[5:])
    assert apply(agent, controller_config(releaseImage=image), expect=1).codes == ["ImageCorrupt"]


def test_a_mirror_its_password_and_its_ca_count_in_the_manifests_that_bring_them(agent, registry, private):
    """The images are named in the open registry, which does not have them."""
    def named(image):
        return image.replace(private.host, f"{registry.host}/elsewhere")

    hidden = push_named_stream(private, "rhel-9", "9", ["usbguard"])
    stream = Stream("rhel-9", named(hidden.image), named(hidden.extensions_image))
    mirror = (insecure_registries_conf(f"{registry.host}/elsewhere")
              + f'[[registry.mirror]]\nlocation = "{private.host}"\n')
    manifests = (machine_config("10-access", files=[*access(private), file(REGISTRIES_CONF, mirror)]),
                 controller_config(releaseImage=named(push_release(private, stream))))
    assert images_of(render(agent, *manifests)) == stream.spec
    assert listed(agent, *manifests) == ([stream], "")


def test_registry_settings_that_the_new_config_drops_no_longer_count(agent, registry, nine):
    blocking = insecure_registries_conf(registry.host) + "blocked = true\n"
    apply(agent, machine_config("10-block", files=[file(f"{REGISTRIES_CONF}.d/block.conf", blocking)]))
    assert apply(agent, image_stream(nine)).json["desired"]["stream"] == "rhel-9"


def test_policy_json_decides_about_the_release_image(agent, registry, nine):
    policy = {"default": [{"type": "insecureAcceptAnything"}],
              "transports": {"docker": {f"{registry.host}/release": [{"type": "reject"}]}}}
    write_files(agent.root, {"/etc/containers/policy.json": json.dumps(policy)})
    release = controller_config(releaseImage=push_release(registry, nine))
    assert apply(agent, release, expect=1).codes == ["ImageNotTrusted"]
