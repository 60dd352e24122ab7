"""From image policies, mirror sets and the Image to the files that container tools read."""

import json
import os
import random
import re
import tomllib

import pytest
import yaml

from beds.agent import API_VERSION, file, machine_config, write_manifests
from beds.image_objects import CERTIFICATE, KEYS, encode, image, manifest, mirror_set, policy
from beds.plain import decode, entries, settle, source_of
from beds.process import CHECKOUT

POLICY = "/etc/containers/policy.json"
CONF = "/etc/containers/registries.conf"
SEARCH = "/etc/containers/registries.conf.d/01-image-searchRegistries.conf"
ATTACHMENTS = "/etc/containers/registries.d/sigstore-registries.yaml"
QA = "/etc/crio/policies/qa.json"
TAGS, OLDER = "ImageTagMirrorSet", "ImageContentSourcePolicy"
ACCEPT, REJECT = [{"type": "insecureAcceptAnything"}], [{"type": "reject"}]
BASE = machine_config("00-base")
PKI = {"policyType": "PKI", "pki": {"caRootsData": encode(CERTIFICATE),
                                    "pkiCertificateSubject": {"email": "ci@lab.example"}}}
# With the streams listed, the release is not pulled.
RELEASE = [{"apiVersion": API_VERSION, "kind": "ControllerConfig", "metadata": {"name": "controller"},
            "spec": {"releaseImage": "reg.example/rel/ease@sha256:" + "0" * 64}},
           {"apiVersion": API_VERSION, "kind": "OSImageStream", "metadata": {"name": "cluster"},
            "status": {"defaultStream": "a", "availableStreams": [
                {"name": "a", "osImage": "os.example/a:1", "osExtensionsImage": "os.example/b:1"}]}}]
EXAMPLE = [
    policy("shop", "reg.example/shop"),
    policy("lab", "*.lab.example", namespace="qa", rootOfTrust=PKI,
           signedIdentity={"matchPolicy": "MatchRepository"}),
    image(blocked=["bad.example"], insecure=["near.example"], containerRuntimeSearch=["b.example", "a:5000"]),
    mirror_set("d", "reg.example/shop", "near.example/shop", never=True),
    mirror_set("t", "reg.example/docs", "near.example/docs", kind=TAGS),
    mirror_set("old", "reg.example/base", "far.example/base", kind=OLDER),
]


def signed(key=0):
    return {"type": "sigstoreSigned", "keyData": encode(KEYS[key]),
            "signedIdentity": {"type": "matchRepoDigestOrExact"}}


def supply(path, content):
    text = content if isinstance(content, str) else json.dumps(content)
    return machine_config("10-own-" + path.rsplit("/")[-1], files=[file(path, text)])


def files_of(result):
    return {entry["path"]: decode(entry["contents"]).decode()
            for entry in entries(result.json["spec"], "storage", "files")}


def render(agent, *objects, warning=None):
    result = agent.run("render", "--json", "--from", source_of(agent, BASE, *objects))
    assert re.search(warning, result.stderr) if warning else result.stderr == "", result.stderr
    return files_of(result)


def scopes(text, transport="docker"):
    return json.loads(text)["transports"][transport]


def tables(text):
    """Each as one line: its name, its flags and its mirrors."""
    def describe(table):
        flags = "".join(f" {flag}" for flag in ("insecure", "blocked") if table.get(flag))
        use = "/" + table["pull-from-mirror"].removesuffix("-only") if "pull-from-mirror" in table else ""
        return (table.get("prefix") or table["location"]) + flags + use.replace("/", " for ")

    return [", ".join(map(describe, [table, *table.get("mirror", [])]))
            for table in tomllib.loads(text)["registry"]]


def test_the_six_kinds_give_their_files(agent):
    files = render(agent, *EXAMPLE)
    assert set(files) == {POLICY, QA, CONF, SEARCH, ATTACHMENTS}

    def expected(**more):
        own = {**more, "bad.example": REJECT, "reg.example/shop": [signed()]}
        transports = {"atomic": own, "docker": own, "docker-daemon": {"": ACCEPT}}
        return json.dumps({"default": ACCEPT, "transports": transports}, indent=2)

    lab = {"type": "sigstoreSigned",
           "pki": {"caRootsData": encode(CERTIFICATE), "subjectEmail": "ci@lab.example"},
           "signedIdentity": {"type": "matchRepository"}}
    assert files[POLICY] == expected()
    assert files[QA] == expected(**{"*.lab.example": [lab]})
    assert list(tomllib.loads(files[CONF])) == ["registry"]
    assert tables(files[CONF]) == ["reg.example/base, far.example/base for digest",
                                   "reg.example/shop blocked, near.example/shop insecure for digest",
                                   "reg.example/docs, near.example/docs insecure for tag",
                                   "bad.example blocked", "near.example insecure"]
    assert tomllib.loads(files[SEARCH]) == {"unqualified-search-registries": ["b.example", "a:5000"]}
    assert yaml.safe_load(files[ATTACHMENTS]) == {"docker": {
        scope: {"use-sigstore-attachments": True}
        for scope in ("*.lab.example", "near.example/shop", "reg.example/shop")}}


@pytest.mark.parametrize("objects, paths", [
    ([image()], set()),
    ([image(insecure=["a.example"])], {CONF}),
    ([image(allowed=["a.example"])], {POLICY}),
    ([policy("a", "a.example", namespace="qa")], {QA, ATTACHMENTS}),
])
def test_a_file_is_there_only_if_something_affects_it(agent, objects, paths):
    assert set(render(agent, *objects)) == paths


def test_policies_under_any_file_name_give_at_first_boot_the_files_of_every_later_day(agent, tree, tmp_path):
    objects = [BASE, *EXAMPLE, policy("a-second-key", "reg.example/shop", key=KEYS[1]),
               mirror_set("e", "reg.example/shop", "far.example/shop", never=True)]
    names = ["0000_90_release-policy.yaml", "kubeletconfig.yaml", "99-worker.yml", "z/z.yaml", "0.yaml"]
    outputs = set()
    for seed in range(6):
        shuffler = random.Random(seed)
        shuffler.shuffle(objects)
        shuffler.shuffle(names)
        for index, name in enumerate(names):
            write_manifests(tmp_path / f"install-{seed}" / name, *objects[index::len(names)])
        result = agent.run("render", "--json", "--from", tmp_path / f"install-{seed}")
        outputs.add(result.stdout)
    assert len(outputs) == 1
    assert scopes(files_of(result)[POLICY])["reg.example/shop"] == [signed(1), signed(0)]

    settle(agent, tmp_path / "install-0")
    assert {path: (tree / path[1:]).read_text() for path in files_of(result)} == files_of(result)
    later = agent.plan(source_of(agent, *objects)).json
    assert later["changes"] == [] and later["current"]["config"] == later["desired"]["config"]


@pytest.mark.parametrize("fields, requirement", [
    ({"rootOfTrust": {"policyType": "PublicKey",
                      "publicKey": {"keyData": encode(KEYS[0]), "rekorKeyData": encode(KEYS[1])}},
      "signedIdentity": {"matchPolicy": "ExactRepository", "exactRepository": {"repository": "b.example/c"}}},
     {"keyData": encode(KEYS[0]), "rekorPublicKeyData": encode(KEYS[1]),
      "signedIdentity": {"type": "exactRepository", "dockerRepository": "b.example/c"}}),
    ({"rootOfTrust": {"policyType": "FulcioCAWithRekor", "fulcioCAWithRekor": {
        "rekorKeyData": encode(KEYS[1]), "fulcioCAData": encode(CERTIFICATE),
        "fulcioSubject": {"signedEmail": "a@b.example", "oidcIssuer": "https://id.example"}}},
      "signedIdentity": {"matchPolicy": "RemapIdentity",
                         "remapIdentity": {"signedPrefix": "b.example", "prefix": "a.example"}}},
     {"fulcio": {"caData": encode(CERTIFICATE), "oidcIssuer": "https://id.example",
                 "subjectEmail": "a@b.example"},
      "rekorPublicKeyData": encode(KEYS[1]),
      "signedIdentity": {"type": "remapIdentity", "prefix": "a.example", "signedPrefix": "b.example"}}),
    ({"rootOfTrust": {"policyType": "PKI", "pki": {
        "caRootsData": encode(CERTIFICATE), "caIntermediatesData": encode(CERTIFICATE * 2),
        "pkiCertificateSubject": {"hostname": "*.b.example"}}},
      "signedIdentity": {"matchPolicy": "MatchRepoDigestOrExact"}},
     {"pki": {"caRootsData": encode(CERTIFICATE), "caIntermediatesData": encode(CERTIFICATE * 2),
              "subjectHostname": "*.b.example"}, "signedIdentity": {"type": "matchRepoDigestOrExact"}}),
], ids=["key", "fulcio", "pki"])
def test_each_root_of_trust_and_identity_has_its_requirement(agent, fields, requirement):
    found = scopes(render(agent, policy("a", "a.example", **fields))[POLICY])["a.example"]
    assert json.dumps(found) == json.dumps([{"type": "sigstoreSigned", **requirement}])


def test_a_namespace_cannot_replace_the_clusters_keys(agent):
    inside = ["a.example/x", "a.example/x/y", "a.example/x:1", "one.b.example:5000/z", "*.one.b.example"]
    outside = ["a.example", "a.example/xy", "a.example:5000/x", "b.example"]
    files = render(agent, policy("all", "a.example/x", "*.b.example"),
                   policy("qa", *inside, *outside, namespace="qa", key=KEYS[1]),
                   policy("dev", "a.example/x", namespace="dev"),
                   warning=r"yaml:\d+: ImagePolicy \S*qa: spec.scopes: a.example/x:1 is ignored.*Policy all")
    assert set(files) == {POLICY, QA, ATTACHMENTS}
    assert scopes(files[QA]) == {**scopes(files[POLICY]), **{scope: [signed(1)] for scope in outside}}


@pytest.mark.parametrize("state", ["enabled", "disabled"])
def test_policies_count_unless_their_gate_is_off(agent, state):
    gates = {"version": "1", state: [{"name": "SigstoreImageVerification"}]}
    gate = {**manifest("FeatureGate", "cluster", {}), "status": {"featureGates": [gates]}}
    result = agent.run("render", "--json", "--from", source_of(agent, BASE, gate, policy("p", "a.example")))
    assert (POLICY in files_of(result)) == (state == "enabled")
    assert ("need NO signature" in result.stderr) == (state == "disabled")


def test_allowed_registries_close_all_others(agent):
    text = render(agent,
                  image(allowed=["a.example", "*.b.example", "c.example/1/2/3", "c.example/1/2/3/open"]),
                  policy("p", "a.example", "x.b.example/y", "c.example/1/2/3"),
                  warning="c.example/1/2/3 does not reach c.example/1/2/3/open")[POLICY]
    short = {"*.b.example": ACCEPT, "a.example": [signed()], "x.b.example/y": [signed()]}
    assert json.loads(text)["default"] == REJECT and scopes(text, "atomic") == short
    assert scopes(text) == {**short, "c.example/1/2/3": [signed()], "c.example/1/2/3/open": ACCEPT}


def test_the_release_is_blocked_only_if_it_has_a_mirror(agent):
    def with_release(*objects, warning=r"\A.*skipped in choosing the OS.*\n\Z"):
        return render(agent, *RELEASE, image(blocked=["reg.example", "bad.example"]), *objects,
                      warning=warning)

    for mirrors in [], [mirror_set("m", "reg.example/rel", "bad.example/rel")]:
        files = with_release(*mirrors, warning="reg.example is NOT blocked")
        assert scopes(files[POLICY]) == {"bad.example": REJECT}
        assert "reg.example blocked" not in tables(files[CONF])

    mirror = mirror_set("m", "reg.example/rel", "near.example")
    files = with_release(mirror)
    assert scopes(files[POLICY]) == {"bad.example": REJECT, "reg.example": REJECT,
                                     "reg.example/rel/ease": ACCEPT}
    assert tables(files[CONF])[:2] == ["reg.example/rel blocked, near.example for digest",
                                       "reg.example blocked"]
    files = with_release(mirror, policy("release", "reg.example/rel/ease"))
    assert scopes(files[POLICY])["reg.example/rel/ease"] == [signed()]


@pytest.mark.parametrize("lists, order", [
    (["c b", "b a"], "c b a"),
    (["d a", "c b"], "c d b a"),
    (["b a c", "a b"], "a b c"),
    (["z x", "x z"], "x z"),
    (["a s b"], "a s b"),
    (["a s", "s"], "a"),
    (["a a"], "a"),
])
def test_lists_of_one_source_merge_in_an_order_that_suits_them_all(agent, lists, order):
    objects = [mirror_set(f"m{index}", "s", *names.split()) for index, names in enumerate(lists)]
    files = render(agent, *objects, warning="no mirror but its source" if "s" in lists else None)
    assert tables(files[CONF]) == [", ".join(["s", *(f"{name} for digest" for name in order.split())])]


def test_a_narrower_table_keeps_the_mirrors_and_the_block_around_it(agent):
    files = render(agent, mirror_set("d", "a.example/x", "m.example/a", never=True),
                   mirror_set("t", "a.example/x", "n.example", kind=TAGS, never=True),
                   mirror_set("w", "*.b.example", "m.example/b"),
                   mirror_set("c", "c.example/x", "m.example/c"),
                   image(insecure=["a.example/x/y", "one.b.example/z", "m.example/b"], blocked=["c.example"]),
                   policy("p", "a.example/x/deep:1", "*.b.example"))
    assert tables(files[CONF]) == [
        "*.b.example, m.example/b insecure for digest",
        "a.example/x blocked, m.example/a for digest, n.example for tag",
        "c.example/x blocked, m.example/c for digest", "c.example blocked",
        "a.example/x/y insecure blocked, m.example/a/y for digest, n.example/y for tag",
        "one.b.example/z insecure, m.example/b/z insecure for digest", "m.example/b insecure"]
    assert list(yaml.safe_load(files[ATTACHMENTS])["docker"]) == [
        "*.b.example", "a.example/x/deep", "a.example/x/deep:1", "m.example/a/deep", "m.example/b",
        "m.example/b/z", "n.example/deep", "one.b.example/z"]


OWN_KEY = [{"type": "signedBy", "keyType": "GPGKeys", "keyPath": "/etc/pki/own"}]
OWN_POLICY = {"default": REJECT, "transports": {"oci": {"": ACCEPT}, "docker": {
    "a.example": OWN_KEY, "b.example": ACCEPT, "c.example/x": ACCEPT, "d.example": [signed()]}}}
OWN_CONF = """# ours
unqualified-search-registries = ["s.example"]
[[registry]]
location = "own.example/x"
blocked = true
[[registry.mirror]]
location = 'm.example/own'"""


def test_a_supplied_policy_is_only_ever_tightened(agent):
    files = render(agent, supply(POLICY, OWN_POLICY), image(blocked=["c.example"]),
                   policy("p", "a.example/x", "b.example", "d.example"),
                   policy("q", "a.example/y", namespace="qa", key=KEYS[1]),
                   supply("/etc/crio/policies/dev.json", {"default": ACCEPT}))
    result = json.loads(files[POLICY])
    assert result["default"] == REJECT and result["transports"]["oci"] == {"": ACCEPT}
    assert scopes(files[POLICY]) == {
        "a.example": OWN_KEY, "a.example/x": [*OWN_KEY, signed()], "b.example": [signed()],
        "c.example": REJECT,
        "c.example/x": REJECT, "d.example": [signed()]}
    assert scopes(files[QA])["a.example/y"] == [*OWN_KEY, signed(1)]
    assert scopes(files["/etc/crio/policies/dev.json"])["b.example"] == [signed()]

    open_policy = {"default": ACCEPT, "transports": {"docker": {"": ACCEPT, "a.example": OWN_KEY}}}
    text = render(agent, supply(POLICY, open_policy), image(allowed=["a.example/x", "b.example"]))[POLICY]
    assert scopes(text) == {"": REJECT, "a.example": REJECT, "a.example/x": OWN_KEY, "b.example": ACCEPT}


def test_supplied_registry_settings_stay(agent):
    setting = {"use-sigstore-attachments": True}
    files = render(agent, supply(CONF, OWN_CONF), mirror_set("m", "a.example", "m.example/a"),
                   supply(ATTACHMENTS, {"default-docker": {"lookaside": "file:///x"}}),
                   supply("/etc/containers/registries.d/a.yaml", {"docker": {"a.example": setting}}),
                   policy("p", "a.example", "own.example"))
    assert files[CONF].startswith(OWN_CONF)
    assert tables(files[CONF]) == ["own.example/x blocked, m.example/own",
                                   "a.example, m.example/a for digest"]
    assert yaml.safe_load(files[ATTACHMENTS]) == {
        "default-docker": {"lookaside": "file:///x"},
        "docker": dict.fromkeys(["m.example/a", "m.example/own", "own.example", "own.example/x"], setting)}


def link(path, target, **fields):
    return machine_config("10-link-" + path.rsplit("/")[-1],
                          links=[{"path": path, "target": target, **fields}])


SETTING = {"use-sigstore-attachments": True}
BASES = {POLICY: OWN_POLICY, QA: OWN_POLICY, CONF: OWN_CONF,
         ATTACHMENTS: {"default-docker": {"lookaside": "file:///x"}}}
OBJECTS = policy("p", "b.example"), mirror_set("m", "a.example", "m.example/a")


@pytest.mark.parametrize("path, content", [
    *BASES.items(), ("/etc/containers/registries.d/a.yaml", {"docker": {"b.example": SETTING}}),
    (f"{CONF}.d/a.conf", '[[registry]]\nlocation = "b.example/x"\nmirror = [{location = "n.example"}]')],
    ids=["policy", "namespace", "conf", "attachments", "other attachments", "drop-in"])
def test_a_supplied_link_stands_for_the_file_that_it_leads_to(agent, path, content):
    direct = render(agent, supply(path, content), *OBJECTS)
    if path not in BASES:
        del direct[path]
    relative = os.path.relpath("/etc/site/hop", os.path.dirname(path))
    for links in ([link(path, relative), link("/etc/site/hop", "real")],
                  [link(path, "/etc/site/real", hard=True)]):
        files = render(agent, supply("/etc/site/real", content), *links, *OBJECTS)
        del files["/etc/site/real"]
        assert files == direct


@pytest.mark.parametrize("path", BASES)
def test_a_link_to_what_the_config_does_not_supply_is_not_built_on(agent, path):
    for links in [link(path, "/usr/share/theirs")], [link(path, "/etc/loop"), link("/etc/loop", path)]:
        assert render(agent, *links) == {}
        result = agent.run("render", "--from", source_of(agent, *links, *OBJECTS), expect=1)
        assert re.search(rf"yaml:\d+: .* link {path}: .*leads to no file of the config", result.stderr)


def test_a_namespaces_link_to_the_clusters_policy_stays_until_it_has_rules_of_its_own(agent):
    objects = link(QA, "../../containers/policy.json"), policy("p", "b.example")
    assert QA not in render(agent, *objects)
    assert list(scopes(render(agent, *objects, policy("q", "a.example", namespace="qa"))[QA])) == [
        "a.example", "b.example"]


def test_building_on_the_generated_files_changes_nothing(agent):
    files = render(agent, *EXAMPLE)
    again = [supply(path, text) for path, text in files.items()]
    assert render(agent, *EXAMPLE, *again, warning="containerRuntimeSearchRegistries replaces") == files


def with_root(**root):
    return policy("p", "a.example", rootOfTrust=root)


def with_identity(**identity):
    return policy("p", "a.example", signedIdentity=identity)


FAULTS = {
    "no-scopes": ([policy("p")], "spec.scopes is missing or empty"),
    "many-scopes": ([policy("p", *(f"a.example/{n}" for n in range(257)))], "more than 256 names"),
    "long-scope": ([policy("p", "a.example/" + "x" * 503)], "more than 512 bytes"),
    "short-host": ([policy("p", "busybox")], 'spec.scopes has "busybox"; write HOST'),
    "scheme": ([policy("p", "https://a.example")], "Leave out a scheme"),
    "login": ([policy("p", "me:hush@a.example")], 'has "@a.example"'),
    "inner-star": ([policy("p", "a.example/*")], "spec.scopes has"),
    "no-root": ([with_root()], "rootOfTrust.policyType is missing or unknown; write one of PublicKey, "),
    "no-key": ([with_root(policyType="PublicKey")], "publicKey.keyData is missing; give a PEM file"),
    "bare-pem": ([with_root(policyType="PublicKey", publicKey={"keyData": KEYS[0]})], "base64 -w0"),
    "no-pem": ([policy("p", "a.example", key=CERTIFICATE)], "keyData does not hold what it should"),
    "large-key": ([policy("p", "a.example", key=KEYS[0] * 40)], "at most 8192 bytes"),
    "two-roots": ([with_root(**PKI, publicKey={"keyData": "x"})],
                  "publicKey does not go with policyType PKI"),
    "no-subject": ([with_root(policyType="PKI", pki={"caRootsData": encode(CERTIFICATE)})], "names nobody"),
    "no-repository": ([with_identity(matchPolicy="ExactRepository")],
                      "exactRepository.repository is missing"),
    "odd-identity": ([with_identity(matchPolicy="matchRepository")], "matchPolicy is missing or unknown"),
    "namespace": ([policy("p", "a.example", namespace="../x")], "metadata.namespace is missing or no"),
    "type": ([manifest("ClusterImagePolicy", "p", {"scopes": "a.example"})], "spec.scopes is a string"),
    "both-lists": ([image(allowed=["a.example"], blocked=["b.example"])], "has both allowedRegistries and"),
    "tag-in-list": ([image(blocked=["a.example/x:1"])], "blockedRegistries has .* with no tag"),
    "search-path": ([image(containerRuntimeSearch=['a.example/"'])], "SearchRegistries has"),
    "blocked": ([image(blocked=["*.example"]), policy("p", "a.example")], r"inside \*.example, one of the"),
    "not-allowed": ([image(allowed=["a.example/x"]), policy("p", "a.example", namespace="qa")],
                    "outside the allowedRegistries at .*Image cluster"),
    "mirror": ([mirror_set("m", "a.example", "*.b.example")], r"imageDigestMirrors\[0\].mirrors has"),
    "no-source": ([manifest(TAGS, "m", {"imageTagMirrors": [{"mirrors": ["a"]}]})], "source is missing"),
    "odd-source-policy": ([manifest(TAGS, "m", {"imageTagMirrors": [{"mirrorSourcePolicy": "Never"}]})],
                          "write one of NeverContactSource"),
    "own-mirror": ([mirror_set("m", "a.example", "a.example", never=True)], "has the source itself"),
    "two-minds": ([mirror_set("m", "a.example", "b", never=True),
                   mirror_set("o", "a.example", "c", kind=OLDER)],
                  "is AllowContactingSource here, but NeverContactSource at .*ImageDigestMirrorSet m"),
    "rejected": ([supply(POLICY, OWN_POLICY), policy("p", "e.example")],
                 "is rejected by .*MachineConfig 10-own"),
    "not-admitted": ([supply(POLICY, OWN_POLICY), image(allowed=["e.example"])], "is rejected by"),
    "broken-policy": ([supply(POLICY, "{"), policy("p", "a.example")], "not valid JSON"),
    "broken-conf": ([supply(CONF, "["), image(insecure=["a.example"])], "cannot build on it: line 1"),
    "old-conf": ([supply(CONF, "[registries.block]\nregistries = []"), image(insecure=["a"])],
                 "first format"),
    "same-table": ([supply(CONF, OWN_CONF), mirror_set("m", "own.example/x", "b")], "overlaps the"),
    "wider-table": ([supply(CONF, OWN_CONF), image(insecure=["own.example/x/y"])], "overlaps the"),
    "narrower-table": ([supply(CONF + ".d/a.conf", OWN_CONF), image(blocked=["own.example"])],
                       "overlaps the"),
    "attachments": ([supply("/etc/containers/registries.d/a.yaml", {"docker": {"a.example": {}}}),
                     policy("p", "a.example")], "add use-sigstore-attachments: true there"),
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_is_named_with_its_file_line_and_object(agent, case):
    objects, complaint = FAULTS[case]
    result = agent.run("render", "--from", source_of(agent, BASE, *objects), expect=1)
    assert re.search(rf"^error: \S+50-test.yaml:\d+: \w+ \S+: .*{complaint}", result.stderr, re.MULTILINE)
    assert result.stdout == "" and "hush" not in result.stderr


def test_a_misspelt_field_gets_its_line_and_a_suggestion(agent):
    source = source_of(agent, BASE, image(blokced=["a.example"]))
    line = source.read_text().splitlines().index("    blokcedRegistries:") + 1
    warning = agent.run("render", "--from", source).stderr
    assert re.search(rf"yaml:{line}: Image cluster: .*blokcedRegistries.*blockedRegistries", warning)


@pytest.mark.parametrize("objects, complaint", [
    ([mirror_set("m", "a.example", *(f"m{n}" for n in range(5000)))], "more than 5000 names"),
    ([policy("p", *(f"a.example/{n}" for n in range(256)), key=KEYS[0] * 30),
      *(policy("p", "b.example", namespace=f"n{n}") for n in range(5))], "exceed 16 MiB"),
], ids=["names", "bytes"])
def test_the_work_is_bounded(agent, objects, complaint):
    source = "\n".join(map(json.dumps, [BASE, *objects]))
    assert complaint in agent.run("render", "--from", "-", stdin=source, expect=1).stderr


def test_the_example_of_the_manual_renders(agent):
    example = (CHECKOUT / "docs/image-policy.md").read_text().split("```yaml\n")[1].split("```")[0]
    objects = yaml.safe_load_all(example.replace("KEY", encode(KEYS[0])))
    assert set(render(agent, *objects)) == {POLICY, CONF, ATTACHMENTS}
