"""The rpm-ostree back end, against its stand-in. What all back ends share is in test_os_contract.py."""

import base64
import gzip
import json
import os
import platform
import shutil
import signal
import subprocess

import pytest

from beds.agent import (Agent, binary, environment, file, machine_config, snapshot, write_files,
                        write_manifests)
from beds.images import ARCHITECTURE, layer, push_image
from beds.os_host import version_of
from beds.process import run
from beds.registry_fixtures import (access, authority_fixture, private_fixture, publish,  # noqa: F401
                                    pull_secret, skopeo_copy)
from beds.rpm_host import RpmHost
from beds.rpm_ostree_stand_in import System, Unit
from beds.rpms import KERNEL, REALTIME, REPOSITORY, el_tree, push_el_stream, push_extensions, repository
from beds.sysroot import unprotect

pytestmark = pytest.mark.slow

BUSY = "Transaction in progress: upgrade\n You can cancel the current transaction with `rpm-ostree cancel`"
LAYERED = {"extensions": ["usbguard"], "kernelType": "realtime"}


@pytest.fixture
def host(sysroot, manifests, monkeypatch):
    return RpmHost(sysroot, manifests, monkeypatch)


@pytest.fixture
def el9(registry):
    return push_el_stream(registry, "9").spec


@pytest.fixture
def el10(registry):
    return push_el_stream(registry, "10").spec


def layer_by_hand(host, tmp_path, *calls):
    """As an admin or machine-config-daemon would, from release 9's repository, and reboots."""
    for path, content in repository("9").items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(content)
    write_files(host.sysroot.etc, {"yum.repos.d/hand.repo": f"[hand]\nbaseurl={tmp_path / REPOSITORY}\n"})
    for call in calls:
        host.rpm_ostree(*call)
    (host.sysroot.etc / "yum.repos.d/hand.repo").unlink()
    host.reboot()
    host.arrange()


def assert_nothing_lent(host):
    assert not list(host.sysroot.path.glob("ostree/deploy/*/deploy/*/etc/yum.repos.d"))
    assert not (host.sysroot.var / "lib/mcagent/rpms").exists()
    assert not list(host.sysroot.path.glob("run/mcagent-rpm-ostree/*"))
    assert not list(host.sysroot.path.glob("run/systemd/system/*"))
    assert not list(host.sysroot.path.glob("ostree/deploy/*/deploy/*/etc/containers/mcagent"))


def test_a_major_switch_takes_our_packages_out_first_and_locks_every_call(host, el9, el10):
    config = {"extensions": ["ipsec", "usbguard"], "kernelType": "realtime"}
    old = host.apply(**el9, **config)
    assert "openvswitch3.5-ipsec" in host.requests()[0]
    before = snapshot(old / "etc")
    host.arrange()

    new = host.apply(**el10, **config, kernelArguments=["quiet"])
    assert host.verbs == ["override reset", "rebase", "override remove", "install", "kargs"]
    for call in host.state["calls"]:
        assert call["verb"] == "status" or "--lock-finalization" in call["arguments"]
        assert call["bus"] == "disabled:"
    assert host.requests() == (sorted(["NetworkManager-libreswan", "libreswan", "usbguard", *REALTIME]),
                               sorted(KERNEL))
    assert (new / "usr/bin/usbguard").read_text() == "usbguard for 10\n"
    assert snapshot(old / "etc") == before
    assert_nothing_lent(host)
    assert host.cached_layers() == set()


def test_the_stand_in_fails_a_wrong_order_and_a_wrong_option(host, tmp_path, el10):
    layer_by_hand(host, tmp_path, ["install", "usbguard"])
    rebase = ["rebase", f"ostree-unverified-registry:{el10['osImageURL']}"]
    with pytest.raises(RuntimeError, match="No enabled repositories"):
        host.rpm_ostree(*rebase)
    with pytest.raises(RuntimeError, match="nothing provides platform.el9"):
        layer_by_hand(host, tmp_path, rebase)
    with pytest.raises(RuntimeError, match="Unknown option --idempotent"):
        host.rpm_ostree(*rebase, "--idempotent")


def test_only_what_changes_is_called_for(host, registry, el9):
    host.apply(**el9, extensions=["usbguard", "sysstat"], kernelType="realtime")
    host.arrange()
    host.apply(**el9, **LAYERED)
    assert host.verbs == ["uninstall"]

    host.arrange()
    image = push_extensions(registry, {**repository("9"), "a": ""})
    rebuilt = {**el9, "baseOSExtensionsContainerImage": image}
    host.apply(**rebuilt, **LAYERED)
    assert host.verbs == ["override reset", "uninstall", "override remove", "install"]

    host.arrange()
    registry.stop()
    host.apply(**rebuilt, **LAYERED, files=[file("/etc/a", "1")])
    assert host.verbs == ["kargs"]


def test_status_the_dry_run_and_a_settled_pass_do_not_run_rpm_ostree(host, el9, el10):
    host.apply(**el9, **LAYERED)
    host.arrange()
    host.apply(**el9, **LAYERED)
    assert host.agent.status()["current"]["stream"] == "rhel-9"
    before = snapshot(host.sysroot.path)
    plan = host.plan(**el10, **LAYERED).json
    assert {change["kind"] for change in plan["changes"]} == {"image", "kernelType", "extension"}
    assert "were not checked" in plan["warnings"][0]
    assert snapshot(host.sysroot.path) == before
    assert host.state["calls"] == []


def test_the_agent_does_not_link_libsolv():
    assert "libsolv" not in run("ldd", binary())


def test_what_the_repository_cannot_give_is_refused_before_any_staging(host, registry, el9, el10):
    def refuse(*codes, **config):
        assert sorted(host.plan(expect=1, **config).codes) == sorted(codes)
        return host.refuse(*codes, **config)

    def with_files(files):
        return {**el9, "baseOSExtensionsContainerImage": push_extensions(registry, files)}

    message = refuse("ExtensionUnavailable", "ExtensionUnavailable", **el10, extensions=["kerberos", "wasm"])
    assert ("extension kerberos is not available in stream rhel-10: its RPM repository lacks libkadm5; "
            "the stream offers ipsec, sysstat, usbguard;") in message
    assert "wasm is not available in stream rhel-10: no packages are known" in message

    message = refuse("ExtensionMismatch", "KernelTypeMismatch", **{**el9, "osImageURL": el10["osImageURL"]},
                     **LAYERED)
    assert f"has usbguard-1-1.el9.{platform.machine()}, but the OS is el10" in message

    assert "1-1.el9.s390x" in refuse("ExtensionMismatch", **with_files(repository("9", "s390x")),
                                     extensions=["usbguard"])
    assert "no extensions image" in refuse("KernelTypeUnavailable", osImageURL=el9["osImageURL"],
                                           kernelType="realtime")
    assert "lacks usbguard" in refuse("ExtensionUnavailable", **with_files({"a": ""}),
                                      extensions=["usbguard"])
    assert host.verbs == []


def test_damaged_metadata_is_refused(host, registry):
    files = repository("9")
    (primary,) = (path for path in files if path.endswith("primary.xml.gz"))
    for damaged in ({**files, f"{REPOSITORY}/repodata/repomd.xml": "<repomd"},
                    {**files, f"{REPOSITORY}/repodata/repomd.xml": "<repomd/>"},
                    {**files, primary: gzip.compress(b"<metadata><package>")},
                    {**files, primary: files[primary][:100]},
                    {path: content for path, content in files.items() if path != primary}):
        assert "run createrepo_c" in host.refuse(
            "ImageCorrupt", baseOSExtensionsContainerImage=push_extensions(registry, damaged), **LAYERED)


def test_an_image_without_a_label_is_judged_by_its_own_release(host, registry, el9):
    unlabelled = push_el_stream(registry, "10", labelled=False).image
    assert "the OS is el10" in host.refuse("ExtensionMismatch", **{**el9, "osImageURL": unlabelled},
                                           extensions=["usbguard"])
    assert host.verbs == ["rebase"]


def test_the_table_that_comes_with_the_config_counts(host, el10):
    def config(table):
        return {**el10, "extensions": ["monitoring"], "files": [file("/etc/mcagent/packages.conf", table)]}

    assert "[extensions] a" in host.refuse("InvalidSettings", **config("[extensions]\na=--reboot"))
    host.apply(**config("[extensions]\nmonitoring=htop\n[extensions el10]\nmonitoring=sysstat htop?\n"))
    assert host.requests() == (["sysstat"], [])


def test_packages_that_the_admin_layered_stay(host, tmp_path, el9, el10):
    layer_by_hand(host, tmp_path, ["install", "usbguard"])
    host.apply(**el9, extensions=["sysstat", "usbguard"])
    # With this, rpm-ostree drops our record.
    layer_by_hand(host, tmp_path, ["install", "krb5-workstation"])
    host.apply(**el9, extensions=["sysstat", "usbguard"])
    assert host.verbs == []

    root = host.apply(**el10)
    assert host.requests() == (["krb5-workstation", "usbguard"], [])
    assert (root / "usr/bin/usbguard").read_text() == "usbguard for 10\n"


def test_a_removal_of_the_admins_outlasts_a_kernel_type(host, tmp_path, el9):
    layer_by_hand(host, tmp_path, ["override", "remove", "kernel-modules-extra"])
    host.apply(**el9, kernelType="realtime")
    host.apply(**el9)
    assert host.requests() == ([], ["kernel-modules-extra"])


def test_a_host_of_machine_config_daemon_is_taken_over_without_a_reboot(host, tmp_path, el9, el10):
    layer_by_hand(host, tmp_path,
                  ["rebase", f"ostree-unverified-registry:{el9['osImageURL']}", "--install=usbguard"],
                  ["override", "remove", *KERNEL, *(f"--install={each}" for each in REALTIME),
                   "--install=kernel-rt-kvm"])
    write_files(host.sysroot.etc, {
        "machine-config-daemon/currentconfig": json.dumps(machine_config("rendered-old", **el9, **LAYERED))})
    deployments = host.sysroot.deployments
    host.apply(**el9, **LAYERED)
    assert host.sysroot.deployments == deployments

    host.apply(**el10, kernelType="realtime")
    assert host.requests() == (sorted(REALTIME), sorted(KERNEL))


def test_a_tag_is_deployed_by_its_digest_and_signatures_stay_demanded(host, tmp_path, registry, el9, el10):
    layer_by_hand(host, tmp_path, ["rebase", f"ostree-image-signed:docker://{el9['osImageURL']}"])
    root = host.apply(osImageURL=f"{registry.host}/rhel-10/os:latest")
    assert (f"container-image-reference=ostree-image-signed:docker://{el10['osImageURL']}\n"
            in root.with_name(root.name + ".origin").read_text())


def test_an_index_and_its_manifest_are_one_image(host, registry, el9):
    host.apply(**el9)
    digest = el9["osImageURL"].partition("@")[2]
    entry = {"mediaType": "application/vnd.oci.image.manifest.v1+json", "digest": digest,
             "size": registry.blob_path(digest).stat().st_size,
             "platform": {"os": "linux", "architecture": ARCHITECTURE}}
    kind = "application/vnd.oci.image.index.v1+json"
    index = registry.push_manifest(
        "rhel-9/os", json.dumps({"schemaVersion": 2, "mediaType": kind, "manifests": [entry]}).encode(),
        "all", kind)
    host.arrange()
    host.apply(osImageURL=index)
    assert host.verbs == ["kargs"]


def test_a_directory_is_followed_when_its_image_changes(host, el9, el10):
    layout = host.sysroot.var / "image"
    for stream, version in (el9, "9"), (el10, "10"):
        shutil.rmtree(layout, ignore_errors=True)
        skopeo_copy(stream["osImageURL"], f"oci:{layout}:os")
        digest = json.loads((layout / "index.json").read_text())["manifests"][0]["digest"]
        assert version_of(host.apply(osImageURL=f"oci:/var/image@{digest}")) == version
    assert host.verbs == ["rebase", "upgrade"]


def test_a_transaction_in_progress_is_waited_out(host, el9):
    host.arrange(fail={"rebase": [BUSY, BUSY]})
    host.apply(**el9)
    assert host.verbs == ["rebase"] * 3


def test_what_the_other_transaction_staged_is_neither_built_on_nor_removed(host, el9):
    host.arrange(fail={"rebase": [BUSY]}, meanwhile="theirs")
    assert host.agent.apply(host.source(**el9), expect=1).codes == ["StagingFailed"]
    assert host.verbs == ["rebase"]
    assert host.rpm_ostree("kargs").split()[-1] == "theirs"


def test_a_failure_halfway_has_its_code_and_leaves_nothing(host, registry, el10):
    error = "Could not depsolve transaction; 1 problem detected:\n Problem: a needs b"
    host.arrange(fail={"install": [error]})
    assert "install: " + error.replace("\n", " ") in host.refuse("ExtensionMismatch", **el10, **LAYERED)
    assert host.verbs == ["rebase", "override remove", "install"]
    assert_nothing_lent(host)
    host.refuse("ImageNotBootable", osImageURL=push_image(registry, "plain", [layer(el_tree("10"))]))


def test_a_deployment_that_came_out_unlocked_is_removed(host, el10):
    host.arrange(ignore_lock=True)
    assert "did not keep the deployment locked" in host.refuse("StagingFailed", **el10, **LAYERED)
    assert host.verbs == ["rebase"]


def kill_after(host, verb, **config):
    host.arrange(kill_caller_after=verb)
    command = host.agent.command("--once", "--apply", "--from", host.source(**config))
    assert subprocess.run(command, stdin=subprocess.DEVNULL, env=environment()).returncode == -signal.SIGKILL


def test_a_kill_between_calls_leaves_nothing_in_the_way(host, el10):
    before = snapshot(host.sysroot.etc)
    kill_after(host, "override remove", **el10, **LAYERED)
    assert (host.sysroot.etc / "yum.repos.d/mcagent-extensions.repo").exists()
    assert version_of(host.apply(**el10, extensions=["sysstat"])) == "10"
    assert host.requests() == (["sysstat"], [])
    assert snapshot(host.sysroot.deployments[1] / "etc") == before
    assert_nothing_lent(host)


def test_after_a_kill_what_an_admin_stages_stays(host, el10):
    kill_after(host, "rebase", **el10, **LAYERED)
    host.rpm_ostree("cleanup", "-p")
    host.rpm_ostree("kargs", "--append=theirs", "--lock-finalization")
    assert host.agent.apply(host.source(**el10), expect=1).codes == ["StagingFailed"]
    assert host.rpm_ostree("kargs").split()[-1] == "theirs"
    assert_nothing_lent(host)


def test_the_configs_pull_secret_is_lent_and_the_hosts_file_returns(host, el10):
    path = host.sysroot.path / "run/ostree/auth.json"
    path.parent.mkdir()
    path.symlink_to("/the/hosts/own")
    auths = {"registry.example.com": {"auth": base64.b64encode(b"user:secret").decode()}}
    config = {**el10, "files": [file("/var/lib/kubelet/config.json", json.dumps({"auths": auths}))]}
    kill_after(host, "rebase", **config)
    assert json.loads(path.read_text())["auths"] == auths
    assert path.stat().st_mode & 0o777 == 0o600

    host.apply(**config)
    assert os.readlink(path) == "/the/hosts/own"
    assert os.listdir(path.parent) == ["auth.json"]
    assert_nothing_lent(host)


def mirror_of(image, location, more=""):
    """The registry of `image` is blocked, so only the mirror has it."""
    return file("/etc/containers/registries.conf.d/90-mirror.conf",
                f'[[registry]]\nlocation = "{image.partition("/")[0]}"\nblocked = true\n'
                f'[[registry.mirror]]\nlocation = "{location}"\n{more}\n')


@pytest.fixture
def mirrored(registry, el10):
    image = el10["osImageURL"].replace(registry.host, "registry.invalid")
    return {"osImageURL": image, "files": [mirror_of(image, registry.host, "insecure = true")]}


def test_a_mirror_in_the_same_config_is_lent_once_no_transaction_runs(host, mirrored):
    old, before = host.sysroot.etc, snapshot(host.sysroot.etc)
    host.arrange(transactions=[None, ["upgrade", ":1.7", "/"]])
    assert version_of(host.apply(**mirrored)) == "10"
    lent = [call["verb"] for call in host.state["calls"] if call["mounts"]]
    assert lent[:3] == ["status", "status", "rebase"]
    assert snapshot(old) == before
    assert_nothing_lent(host)


@pytest.mark.parametrize("path", ["/etc/pki/ca-trust/source/anchors/site.crt",
                                  "/etc/containers/certs.d/{}/ca.crt", "/etc/docker/certs.d/{}/ca.crt"])
def test_a_ca_in_the_same_config_is_lent(host, private, authority, el10, path):
    image = publish(el10["osImageURL"], private, "os:10")
    files = [file(path.format(private.host), authority.pem), pull_secret(private.host)]
    assert version_of(host.apply(osImageURL=image, files=files)) == "10"
    assert_nothing_lent(host)


def test_the_stand_in_knows_no_mirror_and_no_ca_that_it_was_not_lent(host, private, el10):
    image = publish(el10["osImageURL"], private, "os:10")
    with pytest.raises(RuntimeError, match="CERTIFICATE_VERIFY_FAILED"):
        host.rpm_ostree("rebase", f"ostree-unverified-registry:{image}")

    host.apply(files=[file("/etc/containers/registries.conf.d/90-mirror.conf",
                           '[[registry]]\nlocation = "registry.invalid"\nblocked = true\n')])
    image = image.replace(private.host, "registry.invalid")
    with pytest.raises(RuntimeError, match="registry is blocked"):
        host.rpm_ostree("rebase", f"ostree-unverified-registry:{image}")
    assert version_of(host.apply(osImageURL=image,
                                 files=[mirror_of(image, private.host), *access(private)])) == "10"


def test_settings_that_the_booted_os_has_already_are_not_lent(host, mirrored):
    host.apply(files=mirrored["files"])
    host.arrange()
    host.apply(osImageURL=mirrored["osImageURL"],
               files=[*mirrored["files"], file("/etc/containers/systemd/a.container", "")])
    assert "rebase" in host.verbs
    assert not any(call["mounts"] for call in host.state["calls"])


def test_lent_settings_are_taken_back_after_a_failure(host, mirrored):
    host.arrange(fail={"rebase": ["Creating importer: failed to invoke method OpenImage: EOF"]})
    host.refuse("ImagePullFailed", **mirrored)
    assert host.state["calls"][-1]["mounts"] == ["/etc/containers"]
    assert_nothing_lent(host)


def test_policy_keys_and_proxy_are_lent_privately_and_taken_back_after_a_kill(host, mirrored):
    def policy(key):
        return {"default": [{"type": "insecureAcceptAnything"}],
                "transports": {"docker": {"other.invalid": [{"type": "sigstoreSigned", "keyPaths": [key]}]}}}

    mirrored["files"] += [file("/etc/containers/policy.json", json.dumps(policy("/etc/pki/site.pub"))),
                          file("/etc/pki/site.pub", "the key"),
                          file("/etc/mco/proxy.env", "\ufeffNO_PROXY=*\r\n")]
    kill_after(host, "rebase", **mirrored)
    unit = Unit(System(host.sysroot.path))
    key = "/etc/containers/mcagent/key-0"
    assert json.loads(unit.locate("/etc/containers/policy.json").read_text()) == policy(key)
    assert unit.locate(key).read_text() == "the key"
    assert {name: value for name, value in unit.environment.items() if value} == {"NO_PROXY": "*"}
    assert unit.environment["HTTPS_PROXY"] == ""
    assert (host.sysroot.path / "run/mcagent-rpm-ostree/pull").stat().st_mode & 0o777 == 0o700

    host.arrange()
    host.apply(kernelArguments=["quiet"])
    assert not any(call["mounts"] for call in host.state["calls"])
    assert_nothing_lent(host)


def test_another_update_driver_is_respected_while_it_is_active(host):
    host.arrange(driver={"driver-name": "Zincati", "driver-sd-unit": "zincati.service"}, driver_active=True)
    assert "Zincati (zincati.service)" in host.refuse("OtherUpdateDriver", kernelArguments=["quiet"])
    assert host.verbs == []
    host.arrange(driver_active=False)
    host.apply(kernelArguments=["quiet"])
    assert host.state["driver"]["driver-name"] == "mcagent"


def test_the_service_registers_as_the_driver_with_nothing_to_stage(host):
    with host.agent.service("--from", host.source()) as service:
        service.wait_for(lambda: "Done" in service.log(), "its first pass")
    assert (host.state["driver"]["driver-name"], host.verbs) == ("mcagent", [])


def test_rollback_rebases_to_the_image_from_before_and_refuses_an_os_that_had_none(host, registry):
    images = [push_image(registry, "os", [layer(el_tree(version))], labels={"ostree.bootable": "1"})
              for version in ("9", "10")]
    host.apply(osImageURL=images[0])
    assert host.agent.run("rollback", "--json", expect=1).codes == ["RollbackUnavailable"]
    host.apply(osImageURL=images[1])
    assert host.agent.run("rollback", "--json").json["current"]["image"] == images[0]


def test_the_back_end_can_be_insisted_on_and_names_a_missing_program(sysroot, manifests, monkeypatch):
    source = write_manifests(manifests / "os.yaml", machine_config("50-os", kernelArguments=["quiet"]))
    monkeypatch.setenv("PATH", str(manifests))
    result = Agent(sysroot.path).apply(source, "--os-backend", "rpm-ostree", expect=1)
    assert result.codes == ["OsBackendUnavailable"] and "rpm-ostree" in result.stdout


def add_interface(root, name, address, driver="e1000e", **attributes):
    """As sysfs shows it."""
    device = root / "sys/devices" / name
    write_files(device / "net" / name, {key: f"{value}\n" for key, value in {
        "address": address, "type": 1, "name_assign_type": 4, "addr_assign_type": 0, **attributes}.items()})
    (root / "sys/class/net").mkdir(parents=True, exist_ok=True)
    (root / "sys/class/net" / name).symlink_to(f"../../devices/{name}/net/{name}")
    if driver:
        (root / "sys/drivers" / driver).mkdir(parents=True, exist_ok=True)
        (device / "driver").symlink_to(f"../../drivers/{driver}")
        (device / "net" / name / "device").symlink_to(f"../../../{name}")


def test_a_major_switch_keeps_the_names_of_interfaces_and_minds_secure_boot(host, el9, el10, monkeypatch):
    # libostree 2022.7 leaks each argument whose key repeats.
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")

    def boot(root):
        unprotect(root)
        add_interface(root, "ens3", "52:54:00:00:00:03")
        add_interface(root, "ens4", "52:54:00:00:00:03", addr_assign_type=3,
                      **{"bonding_slave/perm_hwaddr": "52:54:00:00:00:04"})
        add_interface(root, "br-ex", "52:54:00:00:00:03", driver=None)
        add_interface(root, "eth0", "52:54:00:00:00:05", name_assign_type=1)
        write_files(root, {"sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c":
                           "\6\0\0\0\1"})

    boot(host.sysroot.default)
    old = host.apply(**el9)
    assert "ifname" not in host.sysroot.kernel_arguments
    boot(old)
    result = host.agent.apply(host.source(**el10, kernelArguments=["quiet"]))
    assert "Secure Boot is on" in result.output

    pins = "ifname=ens3:52:54:00:00:00:03 ifname=ens4:52:54:00:00:00:04"
    assert host.sysroot.kernel_arguments == f"root=/dev/vda rw quiet {pins}"
    assert not (old / "etc/systemd/network").exists()
    assert host.plan(**el10, kernelArguments=["quiet"]).json["changes"] == []

    links = host.apply(**el10) / "etc/systemd/network"
    assert host.sysroot.kernel_arguments == f"root=/dev/vda rw {pins}"
    assert sorted(os.listdir(links)) == ["98-nmstate-ens3.link", "98-nmstate-ens4.link"]
    assert (links / "98-nmstate-ens4.link").read_text().endswith(
        "[Match]\nMACAddress=52:54:00:00:00:04\nDriver=e1000e\n\n[Link]\nName=ens4\n")


def test_upstreams_samples_of_status_are_read(upstream):
    samples = sorted((upstream / "rpm-ostree-status").glob("*.json"))
    assert samples
    for sample in samples:
        status = json.loads(sample.read_text())
        read = json.loads(run(binary().parent / "tests/unit/print-rpm-status", sample))
        assert read == {
            "driver": (status.get("update-driver") or {}).get("driver-name"),
            "deployments": [[each.get("container-image-reference"),
                             each.get("container-image-reference-digest"),
                             sorted(each["requested-packages"]), sorted(each["requested-base-removals"])]
                            for each in status["deployments"]]}, sample.name
