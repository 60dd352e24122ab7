"""The generated policy and mirrors, in the hands of the real skopeo and of the agent's own client."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from beds.agent import Agent, machine_config, write_manifests
from beds.cosign import Cosign
from beds.image_objects import CERTIFICATE, KEYS, encode, image, mirror_set, policy
from beds.images import layer, os_tree, push_image
from beds.os_host import version_of
from beds.parts import missing
from beds.process import run
from beds.registry import digest_of

pytestmark = pytest.mark.slow

# Nothing is asked of it, since it is blocked.
SOURCE = "localhost:1/shop"
REPOSITORY = {"matchPolicy": "MatchRepository"}
PKI = {"policyType": "PKI", "pki": {
    "caRootsData": encode(CERTIFICATE), "caIntermediatesData": encode(CERTIFICATE),
    "pkiCertificateSubject": {"email": "a@b.example", "hostname": "b.example"}}}
FULCIO = {"policyType": "FulcioCAWithRekor", "fulcioCAWithRekor": {
    "fulcioCAData": encode(CERTIFICATE), "rekorKeyData": encode(KEYS[0]),
    "fulcioSubject": {"signedEmail": "a@b.example", "oidcIssuer": "https://id.example"}}}


def find_skopeo():
    """Debian 12's has no sigstore, and before 1.19 none knows every kind of policy."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    for program in shutil.which("skopeo", path=cache / "mcagent/skopeo/bin"), shutil.which("skopeo"):
        if program and tuple(map(int, re.findall(r"\d+", run(program, "--version"))[:2])) >= (1, 19):
            return program
    missing("skopeo 1.19 or later is not installed; run `build-aux/get-program skopeo`")


def pull(root, reference, target, *options):
    """skopeo, with the /etc/containers of `root` and no other."""
    script = 'mount -t tmpfs tmpfs /var/lib && mount --bind "$0/etc/containers" /etc/containers && exec "$@"'
    return subprocess.run(["unshare", "--mount", "sh", "-c", script, root, find_skopeo(), *options, "copy",
                           "--quiet",
                           f"docker://{reference}", f"dir:{target}"], capture_output=True, text=True,
                          env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": str(target.parent)})


def test_a_signed_image_comes_through_the_mirror_and_no_other_does(sysroot, registry, tmp_path):
    cosign = Cosign(tmp_path)
    pushed = {name: push_image(registry, "near/os", [layer(os_tree(version))], tag=name)
              for name, version in (("signed", "1"), ("unsigned", "2"), ("forged", "3"))}
    for name, key in ("signed", "right"), ("forged", "wrong"):
        cosign.sign(registry, pushed[name], key, f"--sign-container-identity={SOURCE}/os")
    names = {name: f"{SOURCE}/os@{reference.partition('@')[2]}" for name, reference in pushed.items()}

    key = cosign.public_key("right")
    odd_scopes = ["*.a.example", "a.example/b:1", f"a.example/b/c:1@sha256:{'0' * 64}", "a.example/b/c/d"]
    objects = [policy("shop", SOURCE, *odd_scopes, key=key, signedIdentity=REPOSITORY),
               policy("qa", registry.host, key=key, namespace="qa", signedIdentity=REPOSITORY),
               policy("pki", "pki.example", rootOfTrust=PKI,
                      signedIdentity={"matchPolicy": "ExactRepository",
                                      "exactRepository": {"repository": SOURCE}}),
               policy("fulcio", "fulcio.example", rootOfTrust=FULCIO, signedIdentity={
                   "matchPolicy": "RemapIdentity",
                   "remapIdentity": {"prefix": "fulcio.example", "signedPrefix": SOURCE}}),
               mirror_set("near", SOURCE, f"{registry.host}/empty", f"{registry.host}/near", never=True),
               mirror_set("wild", "*.b.example", f"{registry.host}/wild", kind="ImageTagMirrorSet"),
               image(insecure=[registry.host], blocked=[f"{registry.host}/bad"],
                     containerRuntimeSearch=[registry.host])]
    agent = Agent(sysroot.path)

    def apply(name, expect):
        config = machine_config("50-os", osImageURL=names[name])
        return agent.apply(write_manifests(tmp_path / "manifests.yaml", config, *objects), expect=expect)

    for name in "unsigned", "forged":
        assert apply(name, 1).codes == ["ImageNotTrusted"]
    apply("signed", 0)
    root = sysroot.default
    assert version_of(root) == "1"

    def refusal(reference, *options):
        done = pull(root, reference, tmp_path / "refused", *options)
        assert done.returncode != 0
        return done.stderr

    done = pull(root, names["signed"], tmp_path / "pulled")
    assert done.returncode == 0, done.stderr
    assert names["signed"].endswith(digest_of((tmp_path / "pulled/manifest.json").read_bytes()))
    assert "no signature exists" in refusal(names["unsigned"])
    assert "Source image rejected" in refusal(names["forged"])
    assert "is blocked" in refusal(f"{SOURCE}/os:signed")
    assert "is blocked" in refusal(f"{registry.host}/bad/os:1")

    # Under the mirror's own name, only the namespace's policy applies.
    assert pull(root, pushed["unsigned"], tmp_path / "pulled").returncode == 0
    assert "no signature exists" in refusal(pushed["unsigned"], f"--policy={root}/etc/crio/policies/qa.json")
