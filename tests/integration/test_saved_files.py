"""Manifests, settings and kubeconfigs as people really save them."""

import json
import re
import textwrap

import pytest
import yaml

from beds.agent import file, machine_config, write_files, write_manifests

MANIFEST = """\
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-a
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  kernelArguments: [psi=1]
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
      - path: /etc/a
        mode: 416
        contents:
          source: data:,a
    systemd:
      units:
      - name: a.service
        enabled: true
        contents: |
          [Service]
          ExecStart=/bin/echo caf\xe9 ${HOME} {{.Names}}
"""
SETTINGS = "[mcagent]\nreboot=no\nfrom=/srv/wanted\n"
SETTINGS_FILE = "etc/mcagent/mcagent.conf"

ENCODINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order-mark": lambda text: text.encode("utf-8-sig"),
    "windows-redirect": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "joined-with-cat": lambda text: "# first\r\n".encode("utf-8-sig") + text.encode("utf-8-sig"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "no-final-newline": lambda text: text.removesuffix("\n").encode(),
    "comment-lines": lambda text: f"# Gr\xfc\xdfe: {{{{ a }}}}\n\n{text}# end".encode(),
    "trailing-comments": lambda text: re.sub(r"(?m)^(\S.*)$", r"\1  # why", text).encode(),
    "trailing-spaces": lambda text: re.sub(r"(?m)^(\S.*)$", r"\1  ", text).encode(),
}
YAML_FORMS = {
    **ENCODINGS,
    "empty-documents": lambda text: f"---\n---\n# none\n---\n{text}...\n---\n".encode(),
    "joined-documents": lambda text: f"\ufeff---\n{text}\ufeff---\n".encode("utf-16-le"),
    "json": lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode(),
}


def edit(old, new):
    def edited(text):
        assert old in text
        return text.replace(old, new).encode()
    return edited


def as_kubectl_lists_it(text):
    served = text.replace("metadata:\n", f"""metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {json.dumps(yaml.safe_load(text))}
  creationTimestamp: "2025-01-01T00:00:00Z"
  generation: 2
  managedFields:
  - {{fieldsType: FieldsV1, fieldsV1: {{"f:spec": {{.: {{}}}}}}, manager: kubectl, operation: Update}}
  resourceVersion: "4711"
  uid: 0b9f3c1e-0000-4000-8000-000000000000
""")
    item = textwrap.indent(served, "  ")[2:]
    return f'apiVersion: v1\nitems:\n- {item}kind: List\nmetadata:\n  resourceVersion: ""\n'.encode()


MANIFEST_FORMS = {
    **YAML_FORMS,
    "mode-0640": edit("416", "0640"),
    "mode-0o640": edit("416", "0o640"),
    "enabled-yes": edit("true", "yes"),
    "anchors": lambda text: text.replace("        mode: 416", "        <<: *private").replace(
        "spec:\n", "status: {shared: &private {mode: 0640, path: /etc/overridden}}\nspec:\n").encode(),
    "kubectl-get": as_kubectl_lists_it,
}
SETTINGS_FORMS = {
    **ENCODINGS,
    "no-heading": edit("[mcagent]\n", ""),
    "spaces": edit("=", " = "),
    "indented": edit("\n", "\n\t"),
    "quotes": edit("/srv/wanted", '"/srv/wanted"'),
    "capitals": edit("=no", "=False"),
    "off": edit("=no", "=off"),
}


def mount_config_map(directory, name, text):
    """As the kubelet lays it out, just before it removes the version that was there."""
    write_files(directory, {f"..2025_01_02/{name}": text, f"..2025_01_01/{name}": "{"})
    (directory / "..data").symlink_to("..2025_01_02")
    (directory / name).symlink_to(f"..data/{name}")


def litter(directory, name):
    copies = [f".{name}", f".{name}.swp", f"#{name}#", f".git/{name}"]
    copies += [name + suffix for suffix in ("~", ".~1~", ".bak", ".orig", ".dpkg-old", ".rpmsave")]
    write_files(directory, dict.fromkeys(copies, "{"))
    for link in f".#{name}", "site~", "site.bak":
        (directory / link).symlink_to("me@host.1234")


def render(agent, *args):
    result = agent.run("render", "--json", *args)
    assert result.stderr == ""
    return result.json


@pytest.fixture
def clean(agent, tmp_path):
    write_files(tmp_path, {"clean.yaml": MANIFEST})
    config = render(agent, "--from", tmp_path / "clean.yaml")
    assert config["spec"]["config"]["storage"]["files"][0]["mode"] == 0o640
    return config


@pytest.mark.parametrize("form", MANIFEST_FORMS)
def test_a_manifest_reads_as_the_clean_one(agent, manifests, clean, form):
    (manifests / "a.yaml").write_bytes(MANIFEST_FORMS[form](MANIFEST))
    assert render(agent, "--from", manifests) == clean


@pytest.mark.parametrize("name", ["a.yml", "A.YAML", "a.Yml", "b/c d/a.yaml"])
def test_a_manifest_is_found_among_backups(agent, manifests, clean, name):
    path = manifests / name
    write_files(manifests, {name: MANIFEST})
    litter(path.parent, path.name)
    assert render(agent, "--from", manifests) == clean


def test_manifests_and_settings_may_be_mounted_config_maps(agent, tree, clean):
    mount_config_map(tree / f"{SETTINGS_FILE}.d", "a.conf", SETTINGS)
    mount_config_map(tree / "srv/wanted", "a.yaml", MANIFEST)
    assert render(agent) == clean


def assert_settings_hold(agent):
    write_files(agent.root, {"srv/wanted/a.yaml": MANIFEST.replace("[psi=1]", "[]")})
    result = agent.run("--once", "--apply", "--json")
    assert "mcagent.conf" not in result.output
    assert (result.json["state"], result.json["phase"]) == ("Working", "activate"), "waits for its reboot"


@pytest.mark.parametrize("form", SETTINGS_FORMS)
def test_settings_read_as_the_clean_ones(agent, tree, form):
    (tree / "etc/mcagent").mkdir()
    (tree / SETTINGS_FILE).write_bytes(SETTINGS_FORMS[form](SETTINGS))
    assert_settings_hold(agent)


@pytest.mark.parametrize("name", ["a.conf", "A.CONF"])
def test_settings_are_found_among_backups(agent, tree, name):
    write_files(tree / f"{SETTINGS_FILE}.d", {name: SETTINGS})
    litter(tree / f"{SETTINGS_FILE}.d", name)
    assert_settings_hold(agent)


def test_a_kubeconfig_reads_as_the_clean_one(host, tmp_path):
    host.controller.set_desired(host.create_config("a"))
    text = host.kubeconfig.read_text()
    expected = host.once().json
    assert expected["desired"]["config"] == host.config_name("a")

    forms = {**YAML_FORMS, "anchors": lambda text: b"extensions: [&me {user: agent}]\n"
             + edit("    user: agent", "    <<: *me")(text)}
    for name, form in forms.items():
        host.kubeconfig.write_bytes(form(text))
        assert host.once().json == expected, name

    mount_config_map(tmp_path / "secret", "config", text)
    host.kubeconfig = tmp_path / "secret/config"
    assert host.once().json == expected


def problem(agent, *args):
    return agent.run("--once", "--json", *args, expect=1).json["problems"][0]["message"]


@pytest.mark.parametrize("old, new, line, cause", [
    ("mode: 416", "mode: 416\n        mode: 420", 16, '"mode" is repeated'),
    ("spec:", "\ufeffapiVersion: v1\nspec:", 7, "put --- between two documents"),
    ("  name: 50-a", "\tname: 50-a", 4, "a tab"),
    ("kind: MachineConfig", "variant: openshift", 1, "Butane"),
    ("spec:", "<<<<<<< HEAD\nspec:", 7, "merge conflict"),
    ("spec:", "{{- if .Values.on }}\nspec:", 7, "template"),
    ("spec:", "{% if on %}\nspec:", 7, "template"),
    ("worker", "{{ role }}", 6, "template"),
    ("worker", '"{{ role }}"', 6, "template"),
    ("worker", "${ROLE}", 6, "template"),
    ("worker", "$ROLE", 6, "no valid label value.*template"),
    ("worker", "<node_role>", 6, "no valid label value.*template"),
    ("worker", "worker, master", 6, "no valid label value"),
    ("50-a", "50-{{ role }}", 4, "template"),
    ("psi=1", '"psi={{ on }}"', 8, "template"),
    ("/etc/a", "/etc/${NAME}", 14, "template"),
    ("416", "${MODE}", 15, "template"),
    ("data:,a", "data:;base64,${CONTENTS}", 17, "template"),
])
def test_an_ambiguous_manifest_is_refused_by_cause_and_line(agent, manifests, old, new, line, cause):
    (manifests / "a.yaml").write_bytes(edit(old, new)(MANIFEST))
    assert re.search(rf"a\.yaml:{line}: .*{cause}", problem(agent, "--from", manifests))


@pytest.mark.parametrize("name, target", [("a-site", "/srv/site"), ("z.yaml", "/srv/site/z.yaml")])
def test_a_symlink_that_leads_nowhere_removes_nothing(agent, tree, manifests, name, target):
    own = tree / "etc/mcagent/manifests.d"
    write_manifests(own / "b.yaml", machine_config("b"))
    write_manifests(tree / "srv/site/z.yaml", machine_config("z", files=[file("/etc/z", "")]))
    (own / name).symlink_to(target)
    agent.run("--once", "--apply")

    (tree / "srv/site").rename(tree / "srv/unmounted")
    result = agent.run("--once", "--apply", "--json", expect=1)
    assert result.codes == ["SourceUnavailable"] and f"{name} leads to {target}" in result.stdout
    other = write_manifests(manifests / "c.yaml", machine_config("c"))
    assert agent.apply(other, expect=1).codes == ["SourceConflict"]
    assert (tree / "etc/z").exists()


def test_an_empty_manifest_in_a_directory_warns(agent, manifests, clean):
    write_files(manifests, {"a.yaml": MANIFEST, "b.yaml": ""})
    result = agent.run("render", "--json", "--from", manifests)
    assert result.json == clean and f"warning: {manifests}/b.yaml is empty" in result.stderr


@pytest.mark.parametrize("way", ["settings", "options", "stdin"])
def test_an_empty_manifest_that_is_named_as_a_source_is_refused(agent, tree, way):
    write_files(tree, {"srv/a.yaml": MANIFEST, "srv/b.yaml": "",
                       SETTINGS_FILE: "from=/srv/a.yaml;/srv/b.yaml"})
    second = "-" if way == "stdin" else tree / "srv/b.yaml"
    options = [] if way == "settings" else ["--from", tree / "srv/a.yaml", "--from", second]
    result = agent.run("render", *options, expect=1)
    assert re.search(r"(/srv/b\.yaml|stdin) is empty.*\[SourceUnavailable\]", result.stderr)


@pytest.mark.parametrize("mode, hint", [
    ("400", "octal 0620; for r-------- write 0400 or 256"),
    ("440", "octal 0670; for r--r----- write 0440 or 288"),
    ("444", "octal 0674; for r--r--r-- write 0444 or 292"),
    ("500", "octal 0764; for r-x------ write 0500 or 320"),
    *((mode, None) for mode in "420 416 384 493 256 436 511 0620 0o670".split()),
])
def test_a_decimal_mode_that_was_likely_meant_as_octal_warns(agent, manifests, mode, hint):
    (manifests / "a.yaml").write_bytes(edit("416", mode)(MANIFEST.replace("[psi=1]", "[]")))
    expected = [f"{manifests}/a.yaml:15: MachineConfig 50-a: file /etc/a: mode {mode} is {hint}"] * bool(hint)
    # The later ones read the stored config too, which has every mode in decimal.
    for result in agent.apply(manifests, "--no-reboot"), agent.apply(manifests), agent.plan(manifests):
        assert [warning for warning in result.json["warnings"] if "mode" in warning.split()] == expected


@pytest.mark.parametrize("name", ["b.bu", "B.BU"])
def test_a_butane_file_warns_until_it_is_translated(agent, manifests, clean, name):
    write_files(manifests, {"a.yaml": MANIFEST, name: "variant: openshift\nversion: 4.18.0\n"})
    translation = (manifests / name).with_suffix(".yaml")
    assert re.search(rf"{name}:1: .*Butane", agent.run("render", "--from", manifests).stderr)
    translation.touch()
    assert re.search(rf"{name}:1: .*Butane", agent.run("render", "--from", manifests).stderr)
    (manifests / "a.yaml").rename(translation)
    assert render(agent, "--from", manifests) == clean


@pytest.mark.parametrize("line, cause", [
    ("kubeconfig=/etc/{{ name }}", "template"),
    ("from=/srv/${SITE}", "template"),
    ("{% if site %}", "template"),
    ("pool: infra", "key=value"),
    ("from=/srv/a ; mine", "mine is relative"),
])
def test_an_ambiguous_setting_is_refused_by_cause_and_line(agent, tree, line, cause):
    write_files(tree, {SETTINGS_FILE: f"[mcagent]\n{line}\n"})
    assert re.search(rf"mcagent\.conf:2: .*{cause}", problem(agent))


@pytest.mark.parametrize("name", [SETTINGS_FILE, f"{SETTINGS_FILE}.d/a.conf", f"{SETTINGS_FILE}.d",
                                  "etc/mcagent"])
@pytest.mark.parametrize("loop", [False, True], ids=["missing", "loop"])
def test_settings_that_link_to_nothing_are_refused_unless_masked(agent, tree, manifests, name, loop):
    write_files(manifests, {"a.yaml": MANIFEST})
    link = tree / name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(link.name if loop else "/srv/unmounted")
    result = agent.plan(manifests, expect=1)
    assert result.codes == ["InvalidSettings"] and f"/{name}: " in result.stdout

    link.unlink()
    link.symlink_to("/dev/null")
    render(agent, "--from", manifests)


def test_a_setting_that_one_file_repeats_warns_and_the_last_counts(agent, tree, clean):
    write_files(tree, {SETTINGS_FILE: f"from=/srv/other\n{SETTINGS}", "srv/wanted/a.yaml": MANIFEST,
                       f"{SETTINGS_FILE}.d/a.conf": "reboot=yes\n"})
    result = agent.run("render", "--json")
    assert result.json == clean
    assert re.findall(r"(\w+\.conf:\d+): (\w+) is repeated", result.stderr) == [("mcagent.conf:4", "from")]


@pytest.mark.parametrize("entry, line, cause", [
    ("    token: a\n    token: b", 8, '"token" is repeated'),
    ("\ttoken: a", 7, "a tab"),
    ("    token: {{ token }}", 7, "template"),
    ("    token: ${TOKEN}", 7, "template"),
])
def test_an_ambiguous_kubeconfig_is_refused_by_cause_and_line(agent, tmp_path, entry, line, cause):
    write_files(tmp_path, {"config": f"""current-context: a
contexts: [{{name: a, context: {{cluster: a, user: a}}}}]
clusters: [{{name: a, cluster: {{server: "https://api.invalid"}}}}]
users:
- name: a
  user:
{entry}
"""})
    message = problem(agent, "--kubeconfig", tmp_path / "config", "--node-name", "a")
    assert re.search(rf"config:{line}: .*{cause}", message)
