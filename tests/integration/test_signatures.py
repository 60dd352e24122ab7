"""policy.json, with images that skopeo pushed and cosign signed."""

import base64
import json
import ssl

import pytest

from beds.agent import file, write_files
from beds.cosign import Cosign
from beds.front import Front
from beds.images import ARCHITECTURE, layer, os_tree, push_image, push_tiny_stream
from beds.os_host import version_of
from beds.registry_fixtures import (access, authority_fixture, host_fixture, image_fixture,  # noqa: F401
                                    preview, private_fixture, publish, skopeo_copy)

pytestmark = pytest.mark.slow

POLICY = "/etc/containers/policy.json"
ATTACHMENTS = file("/etc/containers/registries.d/all.yaml",
                   "default-docker:\n  use-sigstore-attachments: true\n")
ANYTHING, REJECT = {"type": "insecureAcceptAnything"}, {"type": "reject"}


@pytest.fixture(scope="module")
def cosign(tmp_path_factory):
    return Cosign(tmp_path_factory.mktemp("cosign"))


def policy(scope, *requirements, transport="docker"):
    return file(POLICY, json.dumps({"default": [REJECT], "transports": {transport: {scope: requirements}}}))


def signed_by(cosign, key, rule="matchRepository", **fields):
    return {"type": "sigstoreSigned", "keyData": base64.b64encode(cosign.public_key(key).encode()).decode(),
            "signedIdentity": {"type": rule, **fields}}


def signature_tag(reference):
    return reference.partition("@")[2].replace(":", "-") + ".sig"


def signature_manifest(registry, repository, reference):
    tag = registry.directory / "storage/docker/registry/v2/repositories" / repository / "_manifests/tags"
    return registry.blob_path((tag / signature_tag(reference) / "current/link").read_text()).read_bytes()


def test_only_an_intact_image_with_its_own_signature_by_the_right_key_passes(host, image, private, cosign):
    reference = publish(image, private, "os:1")
    other = push_image(private, "os", [layer(os_tree("2"))])
    required = {"type": "sigstoreSigned", "keyPath": "/etc/pki/os.pub",
                "signedIdentity": {"type": "matchRepository"}}
    files = [*access(private), ATTACHMENTS, policy(private.host, required),
             file("/etc/pki/os.pub", cosign.public_key("right"))]

    def refuse(code, name):
        message = host.refuse(code, osImageURL=name, files=files)
        assert host.cached_layers() == set()
        return message

    assert "has none" in refuse("ImageNotTrusted", reference)
    assert host.plan(1, osImageURL=reference, files=files).codes == ["ImageNotTrusted"]

    cosign.sign(private, reference, "wrong")
    assert "not by a key that is required" in refuse("ImageNotTrusted", reference)

    cosign.sign(private, reference, "right")
    signatures = signature_manifest(private, "os", reference)
    private.push_manifest("os", signatures, signature_tag(other))
    assert "for another image" in refuse("ImageNotTrusted", other)

    assert "use-sigstore-attachments" in host.refuse(
        "ImageNotTrusted", osImageURL=reference, files=[each for each in files if each != ATTACHMENTS])

    for digest in json.loads(signatures)["layers"][-1]["digest"], layer(os_tree("1")).digest:
        path = private.blob_path(digest)
        sound = path.read_bytes()
        path.write_bytes(sound[:4] + b"\1" + sound[5:])
        assert digest in refuse("ImageCorrupt", reference)
        path.write_bytes(sound)

    assert version_of(host.apply(osImageURL=reference, files=files)) == "1"


def test_each_requirement_must_be_met(host, registry, image, cosign):
    files = [ATTACHMENTS, policy(registry.host, signed_by(cosign, "right"), signed_by(cosign, "rsa"))]
    cosign.sign(registry, image, "right")
    host.refuse("ImageNotTrusted", osImageURL=image, files=files)
    cosign.sign(registry, image, "rsa")
    preview(host, osImageURL=image, files=files)


def test_an_ed25519_signature_passes_where_openssl_has_cosigns_variant(host, registry, image, cosign):
    files = [ATTACHMENTS, policy(registry.host, signed_by(cosign, "ed25519"))]
    cosign.sign(registry, image, "ed25519")
    if cosign.has_bundles and ssl.OPENSSL_VERSION_INFO < (3, 2):
        host.refuse("ImageNotTrusted", osImageURL=image, files=files)
    else:
        preview(host, osImageURL=image, files=files)


def test_a_tag_through_a_mirror_is_judged_by_its_own_name(host, registry, image, cosign):
    cosign.sign(registry, image, "right", "--sign-container-identity=localhost/os:latest")
    conf = ('[[registry]]\nlocation = "localhost"\nblocked = true\n'
            f'[[registry.mirror]]\nlocation = "{registry.host}"\ninsecure = true\n')
    files = [file("/etc/containers/registries.conf", conf),
             file(ATTACHMENTS["path"], f"docker:\n  {registry.host}:\n    use-sigstore-attachments: true\n"),
             policy("localhost/os", signed_by(cosign, "right", "matchRepoDigestOrExact"))]
    push_image(registry, "os", [layer(os_tree("1"))], tag="other")
    message = host.refuse("ImageNotTrusted", osImageURL="localhost/os:other", files=files)
    assert "asks for localhost/os:other" in message
    assert version_of(host.apply(osImageURL="localhost/os:latest", files=files)) == "1"


@pytest.mark.parametrize("signed", ["index", "manifest"])
def test_either_digest_of_an_index_may_be_signed(host, registry, image, cosign, signed):
    index = registry.push_index("os", {ARCHITECTURE: image})
    cosign.sign(registry, index if signed == "index" else image, "right")
    preview(host, osImageURL=index, files=[ATTACHMENTS, policy(registry.host, signed_by(cosign, "right"))])


def test_a_cached_image_meets_the_new_policy_and_needs_no_registry_for_the_old(host, registry, image, cosign):
    cosign.sign(registry, image, "right")
    files = [ATTACHMENTS, policy(registry.host, signed_by(cosign, "right"))]
    host.apply(osImageURL=image, files=files)
    host.apply(osImageURL=push_image(registry, "os", [layer(os_tree("2"))]))

    for requirement in REJECT, signed_by(cosign, "wrong"):
        stricter = [ATTACHMENTS, policy(registry.host, requirement)]
        host.refuse("ImageNotTrusted", osImageURL=image, files=stricter)
    registry.stop()
    assert version_of(host.apply(osImageURL=image, files=files)) == "1"


def test_a_registry_that_fails_has_not_said_unsigned(host, registry, image, cosign):
    with Front(registry) as front:
        host.sysroot.allow_http(front.host)
        files = [ATTACHMENTS, policy(front.host, signed_by(cosign, "right"))]
        for status in 403, 503:
            front.script = lambda request: request.path.endswith(".sig") and request.reply(status)
            message = host.refuse("ImagePullFailed", osImageURL=f"{front.host}/os", files=files)
            assert f"status {status}" in message and ".sig" in message


def test_a_bundle_is_not_read_and_the_message_names_the_flag(host, registry, image, cosign):
    if not cosign.has_bundles:
        pytest.skip("this cosign makes no bundles")
    cosign.sign(registry, image, "right", bundle=True)
    files = [ATTACHMENTS, policy(registry.host, signed_by(cosign, "right"))]
    assert "--new-bundle-format=false" in host.refuse("ImageNotTrusted", osImageURL=image, files=files)


def test_the_extensions_image_is_judged_too(host, registry):
    stream = push_tiny_stream(registry, "1", ["usbguard"])
    files = [policy(f"{registry.host}/tiny-1/os", ANYTHING)]
    message = host.refuse("ImageNotTrusted", **stream.spec, extensions=["usbguard"], files=files)
    assert stream.extensions_image in message


def test_the_policy_of_the_config_replaces_that_of_the_host(host, registry, image):
    write_files(host.sysroot.default, {POLICY: json.dumps({"default": [{"type": "signedBy"}]})})
    assert "requires signedBy" in host.refuse("ImageNotTrusted", osImageURL=image)
    assert not any(method == "GET" for method, _ in registry.requests())
    assert version_of(host.apply(osImageURL=image, files=[policy(registry.host, ANYTHING)])) == "1"


def test_a_directory_is_judged_by_the_oci_transport_and_may_carry_signatures(host, registry, image, cosign):
    layout = f"oci:{host.sysroot.var}/opt/os"
    skopeo_copy(image, f"{layout}:1")
    cosign.sign(registry, image, "right")
    exact = signed_by(cosign, "right", "exactRepository", dockerRepository=f"{registry.host}/os")
    for reason, rules in (("rejects", policy("", ANYTHING)),
                          ("has no name", policy("/var/opt", signed_by(cosign, "right"), transport="oci")),
                          ("has none", policy("/var/opt", exact, transport="oci"))):
        assert reason in host.refuse("ImageNotTrusted", osImageURL="oci:/opt/os", files=[rules])

    skopeo_copy(f"{registry.host}/os:{signature_tag(image)}", f"{layout}:{signature_tag(image)}")
    assert version_of(host.apply(osImageURL="oci:/opt/os", files=[rules])) == "1"
