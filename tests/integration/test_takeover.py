"""Taking a host over from Ignition or machine-config-daemon, standing by beside it, and handing back."""

import json
import shutil
import subprocess
import sys

import pytest

from beds import ignition
from beds.agent import ACCOUNTS, Agent, environment, file, machine_config, snapshot, write_files
from beds.kube_host import DRAINING_FILE
from beds.openshift import (CURRENT_CONFIG, FIRST_BOOT_FILE, INSTALL_COPY, KUBECONFIG, PRESET, SEED, hollow,
                            install, serve, show_process, validate)
from beds.parts import missing
from beds.plain import (KEYS, RECORDS, STATE, UNITS, changes, inodes, is_within, service, settle, source_of,
                        visible)
from beds.rpm_host import RpmHost
from beds.rpms import push_el_stream

DAEMON = ("/run/bin/machine-config-daemon", "start", "--v=2")
NO_OS = ("--os-backend", "none")
LEDGER = f"{RECORDS}/mcagent-ledger.json"


def varied(name="rendered-worker-1"):
    """A config with one of each thing that Ignition writes."""
    config = machine_config(
        name,
        files=[file("/etc/motd", "hello\n"), file("/etc/deep/secret", b"\0\xff", mode=0o600),
               file("/home/core/own", "x", user={"name": "core"}, group={"name": "core"})],
        directories=[{"path": "/var/data", "mode": 0o750}],
        links=[{"path": "/etc/link", "target": "/etc/motd"}],
        units=[{"name": "on.service", "enabled": True, "contents": service(),
                "dropins": [{"name": "a.conf", "contents": "[Unit]\n"}, {"name": "b.conf", "contents": ""}]},
               {"name": "off.service", "enabled": False, "contents": service()},
               {"name": "gone.service", "mask": True}],
        users=[{"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 AAAA one", "ssh-ed25519 BBBB two"]}])
    config["spec"]["config"]["ignition"]["version"] = "3.2.0"
    return config


def boot(tree):
    write_files(tree, {"usr/lib/systemd/system-preset/99-default.preset": "disable *\n",
                       "etc/machine-id": "0123456789abcdef0123456789abcdef\n"})
    ignition.apply_presets(tree)


def files_of(tree):
    """The identity of each file and link that is neither a record nor a leftover of the install."""
    return {name: identity for name, identity in inodes(tree).items()
            if not is_within(name, RECORDS, INSTALL_COPY, KUBECONFIG, PRESET, FIRST_BOOT_FILE)
            and ((tree / name).is_symlink() or not (tree / name).is_dir())}


@pytest.mark.parametrize("booted", [True, False], ids=["booted", "before-its-first-boot"])
def test_a_tree_that_ignition_wrote_is_adopted_with_an_empty_plan(agent, tree, booted):
    ignition.provision(tree, varied()["spec"]["config"])
    if booted:
        boot(tree)
    source = source_of(agent, varied())
    before = files_of(tree)

    plan = agent.plan(source, "--exit-code").json
    assert (plan["state"], plan["changes"], plan["disruption"]) == ("Done", [], [])
    assert settle(agent, source).json["disruption"] == []
    assert before.items() <= files_of(tree).items()
    assert (tree / UNITS / "multi-user.target.wants/on.service").is_symlink()
    assert validate(tree, "rendered-worker-1") == []


def test_an_instance_that_ignition_has_enabled_is_no_change(agent, tree):
    """Ignition asks a running systemd before it writes such a line, so the test writes it."""
    write_files(tree, {f"{UNITS}/each@.service": service(), PRESET: "enable each@.service one two\n"})
    units = [{"name": f"each@{instance}.service", "enabled": True} for instance in ("two", "three")]
    result = agent.plan(source_of(agent, machine_config("50-test", units=units)))
    assert changes(result) == [("add", "unit", "each@three.service")]


def test_a_unit_that_was_disabled_since_the_first_boot_is_a_change(agent, tree):
    ignition.provision(tree, varied()["spec"]["config"])
    boot(tree)
    (tree / UNITS / "multi-user.target.wants/on.service").unlink()
    assert changes(agent.plan(source_of(agent, varied()))) == [("add", "unit", "on.service")]


@pytest.mark.parametrize("first_boot_by_upstream", [False, True])
def test_what_the_install_wrote_goes_with_its_entry(agent, tree, first_boot_by_upstream):
    ignition.provision(tree, serve(varied()))
    boot(tree)
    if first_boot_by_upstream:
        write_files(tree, {CURRENT_CONFIG: json.dumps(hollow(varied()))})

    smaller = machine_config("rendered-2", files=[file("/etc/motd", "hello\n")])
    result = settle(agent, source_of(agent, smaller))

    assert {("remove", "file", "/etc/deep/secret"), ("remove", "unit", "on.service")} <= set(changes(result))
    assert not [name for name in visible(tree) if name.endswith(("secret", "on.service", "/ignition"))]
    assert not (tree / PRESET).exists()
    assert [snapshot(tree)[name][0] for name in (INSTALL_COPY, KUBECONFIG)] == ["-rw-------"] * 2

    agent.run("rollback", "--yes")
    assert (tree / "etc/deep/secret").read_bytes() == b"\0\xff"
    assert agent.status()["current"]["config"] == "rendered-worker-1"


def test_the_install_copy_is_out_of_date_once_upstream_has_updated(agent, tree):
    install(tree, machine_config("rendered-1", files=[file("/etc/once", "the admin's by now")]))
    write_files(tree, {f"{RECORDS}/noorig/etc/other.mcdnoorig": ""})
    assert changes(settle(agent, source_of(agent, machine_config("rendered-9")))) == []
    assert (tree / "etc/once").exists()


def test_a_saved_copy_of_the_installed_file_is_no_original(agent, tree):
    install(tree, machine_config("rendered-1", files=[file("/etc/a", "install"), file("/etc/b", "install")]))
    updated = machine_config("rendered-2", files=[file("/etc/a", "update"), file("/etc/b", "update")])
    write_files(tree, {CURRENT_CONFIG: json.dumps(updated), "etc/a": "update", "etc/b": "update",
                       f"{RECORDS}/orig/etc/a.mcdorig": "install", f"{RECORDS}/orig/etc/b.mcdorig": "OS"})

    settle(agent, source_of(agent, machine_config("rendered-3")))

    assert not (tree / "etc/a").exists() and (tree / "etc/b").read_text() == "OS"


def saved_aside(tree):
    return {path.read_text() for path in (tree / STATE / "drifted").rglob("*.drifted")}


@pytest.mark.parametrize("edited", [
    [], ["etc/motd", "home/core/own", f"{UNITS}/on.service", f"{UNITS}/on.service.d/a.conf",
         f"home/core/{KEYS}"],
], ids=["untouched", "edited"])
@pytest.mark.parametrize("target", [varied(), machine_config("rendered-2")], ids=["repaired", "dropped"])
def test_an_edit_from_before_the_takeover_is_saved_aside(agent, tree, target, edited):
    ignition.provision(tree, varied()["spec"]["config"])
    boot(tree)
    write_files(tree, {CURRENT_CONFIG: json.dumps(varied())})
    for name in edited:
        (tree / name).write_text(f"# the admin's {name}")

    warnings = settle(agent, source_of(agent, target)).json["warnings"]

    assert saved_aside(tree) == {f"# the admin's {name}" for name in edited}
    assert sorted(warning.split()[0] for warning in warnings) == sorted(f"/{name}" for name in edited)


def test_a_file_that_upstream_has_emptied_stays_so_and_keeps_its_original(agent, tree):
    files = [{"path": "/etc/motd"}, {"path": "/etc/stamped"}]
    theirs = machine_config("rendered-1", files=files)
    write_files(tree, {CURRENT_CONFIG: json.dumps(theirs), "etc/motd": "", "etc/stamped": "",
                       f"{RECORDS}/orig/etc/motd.mcdorig": "the OS's",
                       f"{RECORDS}/noorig/etc/stamped.mcdnoorig": ""})

    for config in theirs, machine_config("rendered-2", files=files):
        assert changes(settle(agent, source_of(agent, config))) == []
        assert validate(tree, config["metadata"]["name"]) == []

    settle(agent, source_of(agent, machine_config("rendered-3")))
    assert (tree / "etc/motd").read_text() == "the OS's" and not (tree / "etc/stamped").exists()


@pytest.mark.parametrize("admins", [{}, {"etc/a": "the admin's"}], ids=["absent", "present"])
def test_a_copy_from_an_earlier_config_is_neither_lost_nor_brought_back(agent, tree, admins):
    settle(agent, source_of(agent, machine_config("rendered-1")))
    write_files(tree, {f"{RECORDS}/orig/etc/a.mcdorig": "stale", **admins})
    before = visible(tree)

    settle(agent, source_of(agent, machine_config("rendered-2", files=[file("/etc/a", "a")])))
    (tree / LEDGER).unlink()
    settle(agent, source_of(agent, machine_config("rendered-3")))

    assert visible(tree) == before and saved_aside(tree) == {"stale"}


@pytest.mark.parametrize("still_managed", [True, False], ids=["still-managed", "dropped-by-upstream"])
def test_what_the_agent_saved_outlasts_an_update_by_upstream(agent, tree, still_managed):
    write_files(tree, {"etc/shadow": ACCOUNTS["etc/shadow"].replace("core:*", "core:$6$the$admins"),
                       "usr/lib/systemd/system/off.service": service(), "var/data/file": "",
                       f"{UNITS}/off.service.d/a.conf": "[Unit]\n"})
    (tree / UNITS / "multi-user.target.wants").mkdir()
    (tree / UNITS / "multi-user.target.wants/off.service").symlink_to("/usr/lib/systemd/system/off.service")
    (tree / UNITS / "shown.service").symlink_to("/dev/null")
    before = visible(tree)
    parts = {"directories": [{"path": "/var/data", "mode": 0o700}], "files": [file("/etc/a", "config")],
             "units": [{"name": "off.service", "enabled": False,
                        "dropins": [{"name": "a.conf", "contents": ""}]},
                       {"name": "shown.service", "mask": False}],
             "users": [{"name": "core", "passwordHash": "$6$the$configs"}]}
    settle(agent, source_of(agent, machine_config("rendered-1", **parts)))

    if not still_managed:
        parts = {"files": parts["files"], "units": [{"name": "off.service"}], "users": [{"name": "core"}]}
    theirs = machine_config("rendered-2", **parts)
    write_files(tree, {CURRENT_CONFIG: json.dumps(theirs), f"{RECORDS}/orig/etc/a.mcdorig": "config"})
    assert changes(settle(agent, source_of(agent, theirs))) == []

    settle(agent, source_of(agent, machine_config("rendered-3")))
    assert visible(tree) == before if still_managed else not (tree / "etc/a").exists()


def rotated(name, text):
    return machine_config(
        name, files=[file("/etc/sudoers.d/temp", text), file("/etc/saved", text), file("/etc/new", text)],
        units=[{"name": "a.service", "enabled": True, "contents": f"# {text}\n{service()}"}],
        users=[{"name": "core", "sshAuthorizedKeys": [text], "passwordHash": f"$6$salt${text}"}])


@pytest.mark.parametrize("first", ["old", "new"], ids=["settled", "with-an-update-due"])
def test_without_currentconfig_the_configs_own_files_do_not_become_originals(agent, tree, first):
    write_files(tree, {
        "etc/sudoers.d/temp": "old", f"{RECORDS}/noorig/etc/sudoers.d/temp.mcdnoorig": "",
        "etc/saved": "old", f"{RECORDS}/orig/etc/saved.mcdorig": "the OS's", "etc/new": "the admin's",
        f"{UNITS}/a.service": f"# old\n{service()}", f"home/core/{KEYS}": "old\n",
        "etc/shadow": ACCOUNTS["etc/shadow"].replace("core:*", "core:$6$salt$old")})
    (tree / UNITS / "multi-user.target.wants").mkdir()
    (tree / UNITS / "multi-user.target.wants/a.service").symlink_to(f"/{UNITS}/a.service")

    settle(agent, source_of(agent, rotated("rendered-1", first)))
    settle(agent, source_of(agent, machine_config("rendered-2")))

    assert not [name for name in visible(tree) if name.endswith(("/temp", "/a.service", KEYS))]
    assert "$old" not in (tree / "etc/shadow").read_text()
    assert [(tree / "etc" / name).read_text() for name in ("saved", "new")] == ["the OS's", "the admin's"]


def test_beside_a_ledger_with_no_currentconfig_a_stamp_counts_and_a_stray_copy_does_not(agent, tree):
    settle(agent, source_of(agent, machine_config("rendered-0")))
    (tree / CURRENT_CONFIG).unlink()
    write_files(tree, {"etc/sudoers.d/temp": "old", f"{RECORDS}/noorig/etc/sudoers.d/temp.mcdnoorig": "",
                       "etc/saved": "the admin's", f"{RECORDS}/orig/etc/saved.mcdorig": "stale"})

    settle(agent, source_of(agent, rotated("rendered-1", "old")))
    settle(agent, source_of(agent, machine_config("rendered-2")))

    assert not (tree / "etc/sudoers.d/temp").exists() and (tree / "etc/saved").read_text() == "the admin's"


@pytest.mark.parametrize("pool", ["worker", "master"])
def test_a_real_config_is_adopted_from_ignition_and_handed_back_after_an_update(agent, tree, upstream, pool):
    source = upstream / f"rendered/{pool}.json"
    config = json.loads(source.read_text())
    ignition.provision(tree, serve(config))
    boot(tree)
    before = files_of(tree)

    result = agent.run("firstboot-complete-machineconfig", "--json", *NO_OS).json
    assert (result["state"], result["changes"]) == ("Done", [])
    assert agent.plan(source, "--exit-code", *NO_OS).json["changes"] == []
    assert before.items() <= files_of(tree).items()

    (tree / SEED).unlink()
    config["metadata"]["name"] = "rendered-next"
    for part, key in ("storage", "files"), ("systemd", "units"):
        del config["spec"]["config"][part][key][::3]
    config["spec"]["config"]["storage"]["files"][0].update(file("/etc/new", "x", mode=0o600))
    assert settle(agent, source_of(agent, config), *NO_OS).json["changes"]
    assert validate(tree, "rendered-next") == []
    agent.run("check-handover", *NO_OS)


def test_nothing_is_written_beside_upstreams_daemon(agent, tree):
    source = source_of(agent, varied())
    process = show_process(tree, 4711, *DAEMON)
    before = snapshot(tree)

    refused = agent.apply(source, expect=1)
    assert refused.codes == ["OtherDaemon"] and "4711" in refused.stdout
    assert agent.plan(source).json["state"] == "Pending"
    assert "4711" in agent.status()["warnings"][0]
    assert snapshot(tree) == before

    shutil.rmtree(process)
    show_process(tree, 1, "/usr/bin/machine-config-controller", "start")
    show_process(tree, 2, "/usr/bin/machine-config-daemon", "version")
    show_process(tree, 3, *DAEMON, uid=1000)
    show_process(tree, 4, *DAEMON, inner_pid=1)
    settle(agent, source)


def test_the_kernels_own_proc_shows_the_daemon_and_not_an_agent_of_its_name(agent, tree, tmp_path):
    namespace = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*namespace, "true"], capture_output=True).returncode != 0:
        missing("namespaces are not available")
    (tree / "proc").mkdir()
    for directory, program in ("theirs", sys.executable), ("ours", agent.command()[0]):
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "machine-config-daemon").symlink_to(program)
    script = f"""
        mount -t proc proc {tree}/proc && mkfifo up || exit 9
        theirs/machine-config-daemon -c 'open("up", "w").close(); __import__("signal").pause()' start &
        cat up
        "$@" >beside.json
        kill $!; wait
        "$@" >alone.json"""
    subprocess.run([*namespace, "sh", "-c", script, "-", "ours/machine-config-daemon", "start", "--json",
                    "--once-from", source_of(agent, varied()), "--root-mount", tree], cwd=tmp_path,
                   env=environment(), check=True)

    assert json.loads((tmp_path / "beside.json").read_text())["problems"][0]["code"] == "OtherDaemon"
    assert json.loads((tmp_path / "alone.json").read_text())["state"] == "Done"


def test_the_service_stands_by_while_upstream_updates_the_node_and_then_takes_over(host, tree):
    controller = host.controller
    with host.settled_service() as daemon:
        new = host.create_config("new")
        process = show_process(tree, 4711, *DAEMON)
        # With no pass to refuse, only the agent's last report stands against this.
        controller.annotate(state="Working")
        daemon.wait_for(lambda: "process 4711" in daemon.log(), "the write to be withheld")
        writes = host.writes()

        controller.set_desired(new)
        daemon.wait_for(lambda: "Degraded: OtherDaemon" in daemon.log(), "the refusal")
        assert host.once("--apply", "--force", expect=1).codes == ["Busy"]
        assert host.read() == "old"

        # Upstream has written and rebooted, and goes before it can say Done.
        manifest = machine_config(new, files=[file(DRAINING_FILE, "new")])
        write_files(tree, {DRAINING_FILE: "new", CURRENT_CONFIG: json.dumps(manifest)})
        controller.annotate(desiredDrain=f"drain-{new}")
        controller.wait_for(lambda node: node.cordoned and not node.request)
        before = files_of(tree)[DRAINING_FILE[1:]]
        assert host.writes() == writes

        shutil.rmtree(process)
        assert not controller.wait_until_settled(120).cordoned
    assert files_of(tree)[DRAINING_FILE[1:]] == before
    assert "Degraded" not in controller.values("state")


def test_a_config_that_upstream_has_replaced_is_not_reported_again(host, tree):
    with host.settled_service():
        pass
    new = host.create_config("new")
    manifest = machine_config(new, files=[file(DRAINING_FILE, "new")])
    write_files(tree, {DRAINING_FILE: "new", CURRENT_CONFIG: json.dumps(manifest), KUBECONFIG: ""})
    host.controller.annotate(currentConfig=new, desiredConfig=new)
    writes = host.writes()

    process = show_process(tree, 4711, *DAEMON)
    assert host.once("--apply", expect=1).codes == ["OtherDaemon"]
    host.agent.run("check-handover", *host.options())
    shutil.rmtree(process)

    assert host.once("--apply").json["current"]["config"] == new
    assert host.writes() == writes


def test_the_moment_is_safe_only_on_a_settled_node(host, tree):
    def objections():
        result = host.agent.run("check-handover", "--json", *host.options(), expect=None)
        assert result.returncode == bool(result.codes) and set(result.codes) <= {"HandoverUnsafe"}
        return " ".join(problem["message"] for problem in result.json["problems"])

    assert "no /etc/machine-config-daemon/currentconfig" in objections()
    with host.settled_service():
        assert KUBECONFIG in objections()
        write_files(tree, {KUBECONFIG: ""})
        assert objections() == ""

        host.controller.automatic = ()
        host.controller.set_desired(new := host.create_config("new"))
        host.controller.wait_for_request(f"drain-{new}")
        found = objections()
        assert "drain phase" in found and "not settled" in found and "lastAppliedDrain" in found

        host.controller.automatic = ("uncordon",)
        host.controller.answer(f"drain-{new}")
        host.controller.wait_until_settled()
    assert objections() == "" and validate(tree, new) == []

    write_files(tree, {DRAINING_FILE: "edited"})
    assert DRAINING_FILE in objections() and "content mismatch" in validate(tree, new)[0]
    host.cluster.request("DELETE", f"/apis/machineconfiguration.openshift.io/v1/machineconfigs/{new}")
    assert "the cluster has no MachineConfig" in objections()


def test_the_check_agrees_with_upstream_about_files_with_no_source(agent, tree):
    write_files(tree, {KUBECONFIG: "", "etc/kept": "the host's"})
    settle(agent, source_of(agent, machine_config("rendered-1", files=[{"path": "/etc/kept"}])))
    assert "content mismatch" in validate(tree, "rendered-1")[0]
    assert "/etc/kept has no source" in agent.run("check-handover", expect=1).stderr


@pytest.mark.slow
def test_the_os_passes_upstreams_validation_after_updates(sysroot, manifests, monkeypatch, registry):
    host = RpmHost(sysroot, manifests, monkeypatch)
    write_files(sysroot.etc, {"kubernetes/kubeconfig": ""})
    image = push_el_stream(registry, "9").spec["osImageURL"]

    def judge(**spec):
        name = host.agent.apply(host.source(files=[file("/etc/a", "a")], **spec)).json["current"]["config"]
        booted = json.loads(host.rpm_ostree("status", "--json"))["deployments"][0]
        theirs = validate(sysroot.default, name, booted["container-image-reference"].partition(":")[2],
                          sysroot.kernel_arguments)
        return len(theirs), len(Agent(sysroot.path).run("check-handover", "--json", expect=None).codes)

    assert judge(osImageURL=image, kernelArguments=["nosmt", 'cgroup_no_v1="all"']) == (0, 0)
    assert judge(osImageURL=f"{registry.host}/rhel-9/os:latest", kernelArguments=['a="b c"']) == (2, 2)


def test_rpm_ostree_is_left_to_upstream_while_that_has_the_node(sysroot, manifests, monkeypatch):
    """The stand-in keeps its driver elsewhere, so the test writes the file that rpm-ostree would."""
    host = RpmHost(sysroot, manifests, monkeypatch)
    record = "run/rpm-ostree/update-driver.gv"

    with host.agent.service("--from", host.source()) as daemon:
        daemon.wait_for(lambda: "Done" in daemon.log(), "its first pass")
        write_files(sysroot.path, {record: "mcagent.service"})
        subprocess.run(["chattr", "-i", sysroot.default], capture_output=True)
        process = show_process(sysroot.default, 4711, *DAEMON)
        host.source(files=[file("/etc/a", "a")])
        daemon.wait_for(lambda: "OtherDaemon" in daemon.log(), "the refusal")
        assert not (sysroot.path / record).exists()

        host.arrange(driver=None)
        shutil.rmtree(process)
        daemon.wait_for(lambda: (sysroot.etc / "a").exists(), "the update")
    assert host.state["driver"]["driver-name"] == "mcagent"


def test_the_first_boot_does_not_stay_rpm_ostrees_driver(sysroot, manifests, monkeypatch):
    host = RpmHost(sysroot, manifests, monkeypatch)
    install(sysroot.default, machine_config("rendered-1", files=[file("/etc/a", "a")]))
    write_files(sysroot.path, {"run/rpm-ostree/update-driver.gv": "mcagent-firstboot.service"})
    host.agent.run("firstboot-complete-machineconfig")
    assert not list((sysroot.path / "run/rpm-ostree").iterdir())
