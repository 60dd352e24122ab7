"""A secret in a config shows nowhere but in the files that the config asks for."""

import base64
import gzip
import json
import os
import stat
import subprocess

import pytest

from beds.agent import environment, file, machine_config, snapshot, write_files, write_manifests
from beds.parts import need
from beds.plain import UNITS, apply, plan, source_of
from beds.reports import ConfigNode, Metrics, events_of, wait_for_event

SECRET = "hunter2hunter2"
PULL_SECRET = "/var/lib/kubelet/config.json"
HEAD = ("apiVersion: machineconfiguration.openshift.io/v1\nkind: MachineConfig\nmetadata: {name: a}\n"
        "spec:\n  config:\n    ignition: {version: 3.4.0}\n")


def encode(data):
    return base64.b64encode(data).decode()


def check(*texts):
    """Base64 spells the secret in three ways, by where it starts."""
    forms = [SECRET, *(encode(b"x" * shift + SECRET.encode())[4:16] for shift in range(3))]
    assert [text for text in texts if any(form in text for form in forms)] == []


def public_texts(root, *but):
    """Of the files that anyone can reach and read."""
    def is_public(path):
        return all(each.stat().st_mode & stat.S_IXOTH for each in path.parents if each.is_relative_to(root))

    return [f"{name}: {entry[3].decode(errors='replace')}" for name, entry in snapshot(root).items()
            if entry[0][7] == "r" and is_public(root / name) and not name.startswith(but)]


def secrets(mark=""):
    secret = SECRET + mark
    packed = "data:;base64," + encode(gzip.compress(secret.encode()))
    return {
        "files": [file("/etc/private", secret, mode=0o600),
                  {"path": "/etc/packed", "mode": 0o600,
                   "contents": {"source": packed, "compression": "gzip"}},
                  file(PULL_SECRET, json.dumps({"auths": {"a": {"auth": encode(secret.encode())}}}),
                       mode=0o600),
                  file("/etc/open/key", f"-----BEGIN EC PRIVATE KEY-----\n{secret}\n"),
                  file("/etc/open/env", f"DB_PASSWORD={secret}\n"),
                  file("/etc/open/yaml", f"clientSecret: |\n  {secret}\n"),
                  file("/etc/open/proxy", f"proxy http://me:{secret}@proxy\n"),
                  file("/etc/open/users", f"me $6${secret}\n")],
        "units": [{"name": "a.service",
                   "contents": f"[Service]\nEnvironment=A={secret} \\\n  B={secret}\nUser=me\n",
                   "dropins": [{"name": "10.conf", "contents": f"[Service]\nSetCredential=a:{secret}\n"}]}],
        "users": [{"name": "core", "passwordHash": f"$6${secret}"}],
    }


ASKED_FOR = ("etc/open/", UNITS)


@pytest.mark.parametrize("options", [[], ["--json"]], ids=["text", "json"])
def test_secrets_do_not_show_when_they_come_change_drift_or_go(agent, tree, options):
    write_files(tree, {"etc/private": f"{SECRET} from before"})
    (tree / "etc/private").chmod(0o600)

    for parts in secrets(), secrets("2"), {}:
        source = source_of(agent, machine_config("a", **parts))
        for more in [], ["--apply", "--no-reboot"], ["--apply"]:
            check(agent.run("--once", "--diff", "--from", source, *options, *more).output,
                  agent.run("status", *options).output, *public_texts(tree, *ASKED_FOR))
        (tree / "etc/private").write_text(f"{SECRET} edited")


def test_diff_of_a_unit_hides_its_environment_alone(agent):
    diff = plan(agent, "--diff", units=[{**secrets()["units"][0], "dropins": []}]).json["changes"][0]["diff"]
    assert diff.endswith("+[Service]\n" + "+(environment, not shown)\n" * 2 + "+User=me\n")


def test_a_password_in_an_image_reference_is_refused_and_not_repeated(agent):
    result = plan(agent, "--apply", expect=1, osImageURL="admin:hunter2@registry.example/os:1")
    assert result.codes == ["InvalidImageReference"] and "hunter2" not in result.output


def test_no_program_is_given_a_secret(agent):
    need("strace")
    source = source_of(agent, machine_config("a", **secrets()))
    env = environment()
    env["ASAN_OPTIONS"] += ":detect_leaks=0"  # LeakSanitizer cannot run under a tracer.
    done = subprocess.run(["strace", "-f", "-v", "-s", "65536", "-e", "trace=execve,execveat",
                           *agent.command("--once", "--apply", "--from", source)],
                          env=env, capture_output=True, text=True, check=True)
    assert "execve(" in done.stderr
    check(done.stderr)


def files_with(text):
    return f"{HEAD}    storage:\n      files:\n      - path: /etc/a\n        {text}\n"


def users_with(text):
    return f"{HEAD}    passwd:\n      users:\n      - name: core\n        {text}\n"


MISTAKES = {
    "comma-in-braces": files_with(f"contents: {{source: data:text/plain;base64,{encode(SECRET.encode())}}}"),
    "commas-in-braces": files_with(f"contents: {{source: data:,{SECRET},{SECRET}}}"),
    "bad-url": files_with(f"contents: {{source: 'data:,{SECRET} {SECRET}'}}"),
    "bad-base64": files_with(f"contents: {{source: 'data:;base64,{SECRET}!'}}"),
    "not-gzip": files_with(f"contents: {{source: 'data:,{SECRET}', compression: gzip}}"),
    "no-scheme": files_with(f"contents: {{source: '{SECRET}://{SECRET}'}}"),
    "text-as-contents": files_with(f"contents: {SECRET}"),
    "butane-inline": files_with(f"contents: {{inline: {SECRET}}}"),
    "line-that-slipped-out": files_with(f"contents:\n        Environment=A={SECRET}: x"),
    "open-quote": files_with(f'contents: "{SECRET}'),
    "bad-escape": files_with(f'contents: "\\{SECRET}"'),
    "bad-indentation": files_with(f"contents:\n   {SECRET}: {SECRET}: x"),
    "hash-like-a-tag": users_with(f"passwordHash: !{SECRET}"),
    "hash-like-an-alias": users_with(f"passwordHash: *{SECRET}"),
    "hash-with-a-colon": users_with(f"passwordHash: '{SECRET}:1'"),
    "json-without-a-comma": f'{{"kind": "MachineConfig", "a": "b" "{SECRET}"}}',
    "json-with-a-bare-word": f'{{"kind": "MachineConfig", "a": {SECRET}}}',
}


@pytest.mark.parametrize("case", MISTAKES)
def test_mistake_is_told_without_the_secret(agent, tree, manifests, case):
    apply(agent)
    write_files(manifests, {"a.yaml": MISTAKES[case]})
    result = agent.apply(manifests, expect=None)
    assert result.json["problems"] + result.json["warnings"]
    check(result.output, *public_texts(tree))


def edit_pull_secret(tree):
    (tree / PULL_SECRET.lstrip("/")).write_text(f'{{"auths": "{SECRET} edited"}}')
    os.chmod(tree / PULL_SECRET.lstrip("/"), 0o640)


def check_drift_report(text):
    assert PULL_SECRET in text and "contents" in text and "mode 0640" in text, text
    check(text)


def test_service_logs_no_secret_and_names_the_drift_of_a_pull_secret(agent, tree, manifests):
    write_manifests(manifests / "a.yaml", machine_config("a", **secrets()))
    with agent.service("--from", manifests) as first:
        first.wait_for(lambda: "Done: rendered" in first.log(), "the update")
        write_files(manifests, {"b.yaml": MISTAKES["hash-like-a-tag"]})
        first.wait_for(lambda: "InvalidManifest" in first.log(), "the refusal")
    check(first.log(), *public_texts(tree, *ASKED_FOR))

    (manifests / "b.yaml").unlink()
    edit_pull_secret(tree)
    with agent.service("--from", manifests) as second:
        second.wait_for(lambda: "ConfigDrift" in second.log(), "the drift")
    check_drift_report(second.log())
    check(*public_texts(tree, *ASKED_FOR))


@pytest.mark.parametrize("kinds", ["cluster", "openshift"])
def test_node_events_config_node_and_metrics_show_no_secret(request, kinds, host, tree):
    config_node = ConfigNode(request.getfixturevalue(kinds), host.name)
    metrics = Metrics(tree / "etc")

    def check_reports(reason, event):
        """Each is seen to have the problem, so that none passes by being empty."""
        host.controller.wait_for(lambda node: reason in (node["reason"] or ""))
        wait_for_event(host.cluster, host.name, event)
        metrics.wait_for(f'mcd_state{{state="Degraded",reason="{reason}')
        if kinds == "openshift":
            config_node.wait_for_problem(reason)
            check(str(config_node.read()))
        check(metrics.page(), str(events_of(host.cluster, host.name)))

    parts = secrets()
    good = host.create_config("good", *parts.pop("files"), **parts)
    bad = host.create_config("bad", {"path": "/etc/a", "contents": {"source": f"data:,{SECRET} {SECRET}"}})
    with host.service() as first:
        host.settle_on(good)
        host.controller.set_desired(bad)
        check_reports("InvalidConfig", "InvalidConfig")
        host.settle_on(good)
    check(first.log())

    edit_pull_secret(tree)
    with host.service() as second:
        check_reports("ConfigDrift", "ConfigDriftDetected")
        check_drift_report(host.controller.node()["reason"])
    check(second.log(), str(host.controller.history()), *public_texts(tree, *ASKED_FOR))
