"""What an admin and an ordinary user see under a real systemd. The tests judge one story of two boots."""

import json
import re
import shutil
from types import SimpleNamespace

import pytest

from beds.agent import check_sanitizers, file, machine_config, write_files, write_manifests
from beds.git import Repository
from beds.kube_host import HARMLESS_FILE
from beds.machine import REBOOT, boot, make_machine
from beds.process import CHECKOUT

pytestmark = pytest.mark.slow

EXAMPLE = CHECKOUT / "examples/git"
CATALOG = CHECKOUT / "units/mcagent.catalog"
CHANGING = ["pause", "resume", "retry", "rollback", "--once --apply --from /opt/next.yaml --force",
            "--step=boot", "--no-reboot"]
STORY_UNIT = ("[Unit]\nAfter=mcagent.service\nSuccessAction=exit\nFailureAction=exit\n"
              "[Service]\nType=oneshot\nExecStart=/bin/bash /opt/story\n"
              "[Install]\nWantedBy=multi-user.target\n")
STORY = r"""
set -eu
export PATH=/opt:$PATH
mkdir -p /var/seen; cd /var/seen
note() { local name=$1 code=0; shift; "$@" >"$name" 2>&1 || code=$?; echo $code >"$name.exit"; }
as_user() { setpriv --reuid=1000 --regid=1000 --clear-groups "$@"; }
await() { until systemctl show -P StatusText mcagent | grep -q "$1"; do sleep 0.1; done; }
fingerprint() { find /etc /var/lib/mcagent -printf '%p %i %C@\n' | sort; }

if [ ! -e waiting ]; then
    mcagent pause
    systemctl start mcagent-follow-git.service
    await 'waiting for'
    note waiting systemctl status mcagent
    note user-waiting as_user mcagent status
    systemd-run --unit=watch --service-type=exec -p StandardOutput=file:/var/seen/watch \
        setpriv --reuid=1000 --regid=1000 --clear-groups /opt/mcagent status --watch
    until [ -s watch ]; do sleep 0.1; done
    mcagent resume
    trap 'exit 0' TERM
    sleep infinity
fi

await ^Done
fingerprint >before
while read -r words; do note "user ${words//\//}" as_user mcagent $words </dev/null; done </opt/changing
note user-status as_user mcagent status --json
note user-history as_user mcagent history --json
note user-plan as_user mcagent --once --from /opt/next.yaml
note user-against as_user mcagent --once --from /opt/next.yaml --against /opt/saved.yaml --exit-code
note user-secrets as_user grep -rls hunter2 /etc /var/lib
note user-writable as_user find /var/lib/mcagent /etc/machine-config-daemon -writable -printf 'writable %p\n'
fingerprint >after

journalctl --sync
journalctl --update-catalog --root=/opt/catalog
journalctl -u mcagent -o json >journal
"""


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    unit = (EXAMPLE / "mcagent-follow-git.service").read_text()
    unit = re.sub("URL=\\S+", "URL=file:///srv/manifests", unit).replace("/usr/local/bin", "/opt")
    root = make_machine(tmp_path_factory.mktemp("booted"), {
        "story.service": STORY_UNIT, "mcagent-follow-git.service": unit})
    shutil.copy(EXAMPLE / "mcagent-follow-git", root / "opt")
    check = "etc/mcagent/health.d/note"
    write_files(root, {
        "opt/story": STORY, "opt/changing": "".join(f"{words}\n" for words in CHANGING),
        "opt/catalog/usr/lib/systemd/catalog/mcagent.catalog": CATALOG.read_text(),
        "var/log/journal/.keep": "", check: "#!/bin/sh\ncat /proc/self/status >/var/seen/check\n",
        "etc/mcagent/mcagent.conf": "from=/var/lib/mcagent-git/current\nquiet-period-ms=50\n"})
    (root / check).chmod(0o755)

    config = machine_config("50-site",
                            files=[file("/etc/motd", "hello"), file(HARMLESS_FILE, "hunter2", mode=0o600)])
    revision = Repository(root / "srv/manifests").commit({"site.yaml": config})
    write_manifests(root / "opt/saved.yaml", machine_config("50-site", files=[file("/etc/motd", "hello")]))
    write_manifests(root / "opt/next.yaml", machine_config("50-site", files=[file("/etc/motd", "next")]))
    assert (boot(root), boot(root)) == (REBOOT, 0)

    seen = {path.name: path.read_text() for path in (root / "var/seen").iterdir()}
    check_sanitizers("".join(seen.values()))
    return SimpleNamespace(root=root, revision=revision, seen=seen)


def test_systemctl_status_says_what_the_update_waits_for(story):
    assert re.search(r'Status: "Working on \S+: waiting for `mcagent resume`"', story.seen["waiting"])


def test_any_user_may_read_the_status_and_the_history(story):
    assert "To do: run `mcagent resume`." in story.seen["user-waiting"]
    status = json.loads(story.seen["user-status"])
    assert (status["state"], status["serviceRunning"]) == ("Done", True)

    [update] = json.loads(story.seen["user-history"])["updates"]
    assert (update["result"], update["reboots"], update["sourceRevision"]) == ("verified", 1, story.revision)
    assert update["outageMs"] > 0


def test_any_user_may_watch_an_update(story):
    assert "waits for its reloads or its reboot" in story.seen["watch"]


@pytest.mark.parametrize("words", CHANGING)
def test_only_root_may_change_anything(story, words):
    name = f"user {words.replace('/', '')}"
    assert story.seen[f"{name}.exit"] == "1\n" and "only root may change this host" in story.seen[name]
    assert story.seen["before"] == story.seen["after"]


def test_a_user_can_neither_read_a_secret_nor_write_the_state(story):
    assert "hunter2" in (story.root / HARMLESS_FILE[1:]).read_text()
    assert story.seen["user-secrets"] == "" and "writable /" not in story.seen["user-writable"]


def test_a_users_dry_run_needs_a_saved_config(story):
    assert story.seen["user-plan.exit"] == "1\n" and "--against FILE" in story.seen["user-plan"]
    assert story.seen["user-against.exit"] == "3\n" and "~ file /etc/motd" in story.seen["user-against"]


def test_journal_entries_carry_fields_and_ids_that_the_catalog_explains(story):
    catalog = dict(re.findall(r"^-- (\w+)\nSubject: (.*)", CATALOG.read_text(), re.M))
    entries = [entry for entry in map(json.loads, story.seen["journal"].splitlines())
               if entry.get("SYSLOG_IDENTIFIER") == "mcagent" and "MESSAGE_ID" in entry]
    by_subject = {catalog[entry["MESSAGE_ID"]]: entry for entry in entries}
    [update] = json.loads(story.seen["user-history"])["updates"]

    assert {"prepare", "wait", "commit", "idle"} <= {entry.get("MCAGENT_PHASE") for entry in entries}
    assert by_subject["The host reboots for an update"]["MCAGENT_UPDATE"] == update["id"]
    done = by_subject["The host is as its source wants it"]
    assert done["MCAGENT_CURRENT_CONFIG"] == update["to"]["config"]
    [verified] = [entry for entry in entries if "MCAGENT_RESULT" in entry]
    assert verified == by_subject["An update was verified"]
    assert [verified[f"MCAGENT_{name}"] for name in ("UPDATE", "REVISION", "OUTAGE_MS")] == [
        update["id"], story.revision, str(update["outageMs"])]
    assert (story.root / "opt/catalog/var/lib/systemd/catalog/database").exists()


def test_each_message_id_is_in_the_catalog_and_the_manual():
    ids = [set(re.findall(r"\b[0-9a-f]{32}\b", (CHECKOUT / name).read_text()))
           for name in ("daemon/service/narrator.c", "units/mcagent.catalog", "docs/operating.md")]
    assert ids[0] and ids[0] == ids[1] == ids[2]


def test_a_health_check_inherits_the_hardening_and_stays_root(story):
    sys_admin, sys_boot = 1 << 21, 1 << 22
    status = dict(line.split(":\t", 1) for line in story.seen["check"].splitlines() if ":\t" in line)
    assert int(status["CapEff"], 16) & (sys_admin | sys_boot) == sys_admin
    assert status["NoNewPrivs"] == "0"


def test_each_unit_is_hardened_alike():
    keys = "CapabilityBoundingSet|SystemCallFilter|SystemCallErrorNumber|LockPersonality"
    found = {tuple(re.findall(f"^(?:{keys})=.*", path.read_text(), re.M))
             for path in (CHECKOUT / "units").glob("*.service.in")}
    assert [len(lines) for lines in found] == [4]
