"""Labels, by Debian's reference policy. No kernel enforces them here: they are read back from the disk."""

import json
import os
import re
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from beds.agent import Agent, environment, file, machine_config, snapshot, write_files
from beds.parts import missing, need
from beds.plain import KEYS, RECORDS, STATE, UNITS, apply, plan, service, source_of
from beds.process import CHECKOUT, run
from beds.tracer import apply_stepwise

pytestmark = pytest.mark.slow

CONTEXTS = "etc/selinux/default/contexts/files/file_contexts"
SPARE = "state.spare.json"  # is labelled after it is made
STALE = "system_u:object_r:user_tmp_t:s0"
CONFIG = {
    "files": [file("/etc/chrony/chrony.conf", "x"), file("/etc/ssh/ssh_host_rsa_key", "x", mode=0o600),
              file("/var/log/new/deep/a", "x"), file("/etc/hosts", "x")],
    "directories": [{"path": "/var/www"}],
    "links": [{"path": "/etc/localtime", "target": "/usr/share/zoneinfo/UTC"}],
    "units": [{"name": "cups.service", "mask": True},
              {"name": "ssh.service", "contents": service(), "enabled": True,
               "dropins": [{"name": "10.conf", "contents": "#"}]}],
    "users": [{"name": "core", "sshAuthorizedKeys": ["a"], "passwordHash": "$6$a"}],
}


@pytest.fixture(scope="session")
def policy():
    try:
        return Path(run(CHECKOUT / "build-aux/get-selinux-policy").strip())
    except RuntimeError as error:
        missing(f"there is no reference policy: {error}")


@pytest.fixture(autouse=True)
def allow_leaks(monkeypatch):
    # libostree 2022.7 leaks while it loads a policy.
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")


@pytest.fixture
def host(agent, policy):
    shutil.copytree(policy, agent.root / "etc/selinux")
    return agent


def label_of(path):
    if "security.selinux" not in os.listxattr(path, follow_symlinks=False):
        return None
    return os.getxattr(path, "security.selinux", follow_symlinks=False).decode().rstrip("\0")


def type_of(path):
    return label_of(path).split(":")[2]


def check_labels(root, paths):
    """`paths` maps names on the booted host to where they are now."""
    for kind, test in ("file", stat.S_ISREG), ("dir", stat.S_ISDIR), ("lnk_file", stat.S_ISLNK):
        names = [name for name, path in paths.items() if test(path.lstat().st_mode)]
        assert names
        wanted = [run("selabel_lookup", "-b", "file", "-r", "-f", root / CONTEXTS, "-k", name,
                      "-t", str(stat.S_IFMT(paths[name].lstat().st_mode))).split()[-1] for name in names]
        assert {name: label_of(paths[name]) for name in names} == dict(zip(names, wanted)), kind


def written(root, before, prefix=""):
    return {f"{prefix}/{name}": root / name for name, entry in snapshot(root).items()
            if before.get(name) != entry}


def test_all_that_is_written_has_the_policys_label(host, tree):
    write_files(tree, {"etc/hosts": "original"})
    before = snapshot(tree)
    apply(host, **CONFIG)

    paths = written(tree, before)
    assert {f"/{UNITS}/cups.service", f"/{UNITS}/multi-user.target.wants/ssh.service", "/var/log/new",
            f"/{STATE}", f"/{STATE}/lock", f"/{RECORDS}/orig/etc/hosts.mcdorig",
            "/etc/.pwd.lock"} <= set(paths)
    check_labels(tree, paths)
    assert [type_of(tree / name)
            for name in ("etc/shadow", "home/core/.ssh", f"home/core/{KEYS}", "etc/hosts")] == [
        "shadow_t", "ssh_home_t", "ssh_home_t", "net_conf_t"]


def test_no_name_appears_before_its_label(host, tree):
    before = set(tree.rglob("*"))
    seen = set()

    def look(line):
        new = {path for path in set(tree.rglob("*")) - before if not re.match(r"\.mcagent-", path.name)}
        assert [path for path in new if label_of(path) is None and path.name != SPARE] == [], line
        seen.update(new)

    result = apply_stepwise(host, source_of(host, machine_config("a", **CONFIG)),
                            "renameat,renameat2,mkdirat,symlinkat", look)
    assert result.returncode == 0 and {tree / UNITS / "cups.service", tree / "home/core/.ssh"} <= seen


def test_original_comes_back_with_the_policys_label_and_its_other_xattrs(host, tree):
    write_files(tree, {"etc/hosts": "original"})
    os.setxattr(tree / "etc/hosts", "security.selinux", STALE.encode())
    os.setxattr(tree / "etc/hosts", "user.note", b"kept")
    (tree / "etc/localtime").symlink_to("elsewhere")
    apply(host, **CONFIG)
    apply(host)
    assert (type_of(tree / "etc/hosts"), os.getxattr(tree / "etc/hosts", "user.note")) == ("net_conf_t",
                                                                                           b"kept")
    assert label_of(tree / "etc/localtime") is not None


def test_undo_gives_a_file_the_label_that_it_had(host, tree):
    apply(host, files=[file("/etc/hosts", "old")])
    os.setxattr(tree / "etc/hosts", "security.selinux", STALE.encode())
    plan(host, "--apply", "--no-reboot", files=[file("/etc/hosts", "new")])
    apply(host, files=[file("/etc/hosts", "old")])
    assert label_of(tree / "etc/hosts") == STALE


def test_rules_that_the_config_itself_brings_count(host, tree):
    rule = "/srv/web(/.*)? system_u:object_r:httpd_sys_content_t:s0\n"
    apply(host, files=[file(f"/{CONTEXTS}.local", rule), file("/srv/web/index", "x")],
          links=[{"path": "/srv/web/link", "target": "index"}])
    assert {type_of(tree / "srv/web" / name) for name in ("", "index", "link")} == {"httpd_sys_content_t"}


def test_sysroot_is_labelled_by_the_new_deployments_policy_and_the_booted_hosts_paths(sysroot, policy,
                                                                                      tmp_path):
    """The policy comes with the config, since deploying an image that has one would run its semodule."""
    agent, source = Agent(sysroot.path), tmp_path / "a.json"
    files = [file(f"/etc/selinux/{path.relative_to(policy)}", path.read_bytes())
             for pattern in ("config", "*/policy/*", "**/file_contexts", "**/*.homedirs", "**/*.subs_dist")
             for path in policy.glob(pattern)]
    files += [file(f"/{CONTEXTS}.subs", "/var/home /home\n"), *CONFIG["files"]]
    old, before = sysroot.default, (snapshot(sysroot.etc), snapshot(sysroot.var))

    for key in "with a reboot", "in place":
        users = [{"name": "core", "sshAuthorizedKeys": [key], "passwordHash": key}]
        source.write_text(json.dumps(machine_config("a", **{**CONFIG, "files": files, "users": users})))
        assert agent.apply(source).json["state"] == "Done"
        assert sysroot.deployments[1] == old and not (old / "etc/selinux").exists()
        assert type_of(sysroot.var / "home/core" / KEYS) == "ssh_home_t"

    paths = {**written(sysroot.etc, before[0], "/etc"), **written(sysroot.var, before[1], "/var")}
    # These were made while the host had no policy.
    older = [f"/{STATE}", f"/{STATE}/lock", f"/{STATE}/previous.json", "/var/lib"]
    check_labels(sysroot.default, {name: path for name, path in paths.items()
                                   if name not in older and not name.startswith("/etc/selinux/")})
    assert type_of(sysroot.var / "log/new/deep/a") == "var_log_t"


@pytest.mark.parametrize("files", [
    pytest.param({}, id="nothing"),
    pytest.param({"etc/selinux/config": "SELINUX=permissive\nSELINUXTYPE=default\n"}, id="tools-alone"),
    pytest.param({"etc/selinux/config": "SELINUX=disabled\nSELINUXTYPE=default\n",
                  CONTEXTS: f"/.* {STALE}\n"},
                 id="disabled"),
])
def test_host_without_a_policy_gets_no_labels(agent, tree, files):
    write_files(tree, files)
    before = {name: label_of(tree / name) for name in snapshot(tree)}
    assert apply(agent, **CONFIG).stderr == ""
    assert {label_of(tree / name) for name in snapshot(tree)} == set(before.values())


def test_broken_policy_warns_and_stops_no_update(host, tree):
    shutil.rmtree(tree / "etc/selinux/default/policy")
    assert "SELinux" in apply(host, **CONFIG).stderr


def test_policy_is_loaded_only_to_write(host, tree):
    need("strace")
    source = source_of(host, machine_config("a", **CONFIG))

    def loads(*args):
        done = subprocess.run(["strace", "-e", "trace=openat",
                               *host.command("--once", "--from", source, *args)],
                              env=environment(), capture_output=True, text=True, check=True)
        return len(re.findall(r'/file_contexts', done.stderr))

    assert loads() == 0
    assert loads("--apply") > 0
    assert loads("--apply") == 0
