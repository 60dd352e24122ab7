"""The service, following a directory."""

import os
import shutil
import signal
import socket

import pytest

from beds.agent import Agent, file, machine_config, write_files, write_manifests
from beds.images import os_image_stream, push_tiny_stream

QUICK = {"etc/mcagent/mcagent.conf": "[mcagent]\nquiet-period-ms=50\n"}


def motd(text, **fields):
    return machine_config("50-motd", files=[file("/etc/motd", text, **fields)])


def wait_for_state(agent, service, state, condition=lambda report: True):
    def reached():
        report = agent.status()
        return report if report["state"] == state and condition(report) else None
    return service.wait_for(reached, state)


def wait_for_motd(agent, service, text):
    path = agent.root / "etc/motd"
    service.wait_for(lambda: path.exists() and path.read_text() == text, f"the text {text}")
    return wait_for_state(agent, service, "Done")


@pytest.fixture(autouse=True)
def short_quiet_period(tree):
    write_files(tree, QUICK)


def test_follows_files_that_are_added_edited_and_removed(agent, tree, manifests):
    write_manifests(manifests / "motd.yaml", motd("one"))
    with agent.service("--from", manifests) as service:
        wait_for_motd(agent, service, "one")

        override = machine_config("60-motd", files=[file("/etc/motd", "two")])
        write_manifests(manifests / "site/deep/motd.yaml", override)
        wait_for_motd(agent, service, "two")

        edited = manifests / "site/deep/motd.yaml"
        edited.write_text(edited.read_text().replace("dHdv", "c2l4"))
        wait_for_motd(agent, service, "six")

        shutil.rmtree(manifests / "site")
        wait_for_motd(agent, service, "one")


def test_finds_its_own_directory_when_that_appears_and_resolves_it_inside_the_root(agent, tree):
    with agent.service() as service:
        service.wait_for(lambda: "no config has been applied" in service.log(), "the first pass")
        write_manifests(tree / "srv/configs/motd.yaml", motd("one"))
        (tree / "etc/mcagent/manifests.d").symlink_to("/srv/configs")
        wait_for_motd(agent, service, "one")


@pytest.mark.parametrize("link, source", [("current", "current"), ("mount/..data", "mount")])
def test_follows_a_symlink_that_is_swapped(agent, tmp_path, link, source):
    """The second case is how Kubernetes updates a mounted ConfigMap."""
    (tmp_path / "mount").mkdir()
    (tmp_path / "mount/motd.yaml").symlink_to("..data/motd.yaml")

    def swap(version):
        write_manifests(tmp_path / version / "motd.yaml", motd(version))
        (tmp_path / "next").symlink_to(tmp_path / version)
        os.replace(tmp_path / "next", tmp_path / link)

    swap("one")
    with agent.service("--from", tmp_path / source) as service:
        wait_for_motd(agent, service, "one")
        swap("two")
        wait_for_motd(agent, service, "two")
        write_manifests(tmp_path / "two/motd.yaml", motd("edited behind the link"))
        wait_for_motd(agent, service, "edited behind the link")


@pytest.mark.parametrize("empty", [lambda path: (path / "motd.yaml").unlink(), shutil.rmtree],
                         ids=["empty", "missing"])
def test_an_empty_or_missing_directory_changes_nothing(agent, tree, manifests, empty):
    write_manifests(manifests / "motd.yaml", motd("one"))
    with agent.service("--from", manifests) as service:
        applied = wait_for_motd(agent, service, "one")["current"]
        empty(manifests)
        report = wait_for_state(agent, service, "Done", lambda report: report["desired"]["config"] is None)
        assert report["current"] == applied
        assert (tree / "etc/motd").read_text() == "one"

        write_manifests(manifests / "motd.yaml", motd("two"))
        wait_for_motd(agent, service, "two")


def test_reads_nothing_until_the_directory_is_quiet(agent, tree, manifests):
    write_files(tree, {"etc/mcagent/mcagent.conf.d/slow.conf": "quiet-period-ms=2000\n"})
    write_manifests(manifests / "motd.yaml", motd("one"))
    with agent.service("--from", manifests) as service:
        wait_for_motd(agent, service, "one")
        for number in range(20):
            write_manifests(manifests / "motd.yaml", motd(f"draft {number}"))
            agent.status()
        write_manifests(manifests / "motd.yaml", motd("final"))
        name = wait_for_motd(agent, service, "final")["current"]["config"]
        service.wait_for(lambda: f"Done: {name}" in service.log(), "the log")
        assert service.log().count("Done: rendered-") == 2


@pytest.mark.parametrize("state, code, bad", [
    ("Degraded", "InvalidConfig", motd("two", contents={"source": ""})),
    ("Unreconcilable", "UnsupportedField", motd("two", mode=644)),
])
def test_reports_a_bad_config_and_recovers_unaided(agent, tree, manifests, state, code, bad):
    write_manifests(manifests / "motd.yaml", motd("one"))
    with agent.service("--from", manifests) as service:
        wait_for_motd(agent, service, "one")
        write_manifests(manifests / "motd.yaml", bad)
        report = wait_for_state(agent, service, state)
        assert [problem["code"] for problem in report["problems"]] == [code]
        assert (tree / "etc/motd").read_text() == "one"

        write_manifests(manifests / "motd.yaml", motd("three"))
        wait_for_motd(agent, service, "three")


def test_tries_again_by_itself_when_the_cause_is_on_the_host(agent, tree, manifests):
    (tree / "etc/motd").mkdir()
    write_manifests(manifests / "motd.yaml", motd("one"))
    with agent.service("--from", manifests) as service:
        assert wait_for_state(agent, service, "Degraded")["problems"][0]["code"] == "PathConflict"
        (tree / "etc/motd").rmdir()
        wait_for_motd(agent, service, "one")


def test_reports_drift_at_a_reload_and_leaves_the_file(agent, tree, manifests):
    write_manifests(manifests / "motd.yaml", motd("one"))
    with agent.service("--from", manifests) as service:
        wait_for_motd(agent, service, "one")
        (tree / "etc/motd").write_text("a secret edit")
        service.process.send_signal(signal.SIGHUP)
        problem, = wait_for_state(agent, service, "Degraded")["problems"]
        assert problem["code"] == "ConfigDrift" and "/etc/motd" in problem["message"]
        assert (tree / "etc/motd").read_text() == "a secret edit"

        (tree / "etc/motd").write_text("one")
        wait_for_state(agent, service, "Done")
        assert "secret edit" not in service.log()


def test_an_edit_of_a_rendered_config_is_an_update_and_not_drift(agent, manifests):
    def write(text):
        write_manifests(manifests / "a.yaml", machine_config("rendered-a", files=[file("/etc/motd", text)]))

    write("one")
    with agent.service("--from", manifests) as service:
        wait_for_motd(agent, service, "one")
        write("two")
        wait_for_motd(agent, service, "two")


def test_repairs_drift_when_set_to(agent, tree, manifests):
    write_files(tree, {"etc/mcagent/mcagent.conf.d/drift.conf": "drift=repair\n"})
    agent.apply(write_manifests(manifests / "motd.yaml", motd("one")))
    (tree / "etc/motd").write_text("edited")
    with agent.service("--from", manifests) as service:
        wait_for_motd(agent, service, "one")
    assert (tree / "var/lib/mcagent/drifted/etc/motd.drifted").read_text() == "edited"


def test_goes_on_when_a_pause_is_lifted(agent, tree, manifests):
    agent.run("pause")
    write_manifests(manifests / "motd.yaml", motd("one"))
    with agent.service("--from", manifests) as service:
        wait_for_state(agent, service, "Working", lambda report: report["phase"] == "wait")
        assert not (tree / "etc/motd").exists()
        agent.run("resume")
        wait_for_motd(agent, service, "one")


def test_tells_systemd_that_it_is_ready_alive_and_done(agent, manifests):
    write_manifests(manifests / "motd.yaml", motd("one"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")
        manager.settimeout(60)
        address = "@" + manager.getsockname()[1:].decode()
        with agent.service("--from", manifests, env={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "200000"}):
            heard = [manager.recv(4096).decode()]
            while "WATCHDOG=1" not in heard or not any(text.startswith("STATUS=Done") for text in heard):
                heard.append(manager.recv(4096).decode())
                assert len(heard) < 600
            manager.close()
    assert heard[0] == "READY=1"
    assert any(text.startswith("STATUS=Working") for text in heard)


def test_a_second_service_is_refused(agent, manifests):
    write_manifests(manifests / "motd.yaml", motd("one"))
    with agent.service("--from", manifests) as service:
        wait_for_motd(agent, service, "one")
        assert "[Busy]" in agent.run("--from", manifests, expect=1).stderr


def test_follows_its_own_directory_from_one_deployment_to_the_next(sysroot, registry):
    agent = Agent(sysroot.path)
    first, second = push_tiny_stream(registry, "1"), push_tiny_stream(registry, "2")
    write_files(sysroot.etc.parent, QUICK)
    with agent.service() as service:
        for stream in first, second:
            write_manifests(sysroot.etc / "mcagent/manifests.d/all.yaml", motd(stream.name),
                            os_image_stream(stream))
            wait_for_state(agent, service, "Done", lambda report: report["current"]["stream"] == stream.name)
            assert (sysroot.etc / "motd").read_text() == stream.name
