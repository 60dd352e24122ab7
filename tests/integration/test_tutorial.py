"""docs/kubernetes.md, typed into a shell with the real kubectl. The one worker is a sysroot under --root."""

import re
import shlex
import subprocess

import pytest

from beds.agent import Agent, environment
from beds.fleet import ROLLOUT_SECONDS, BareCluster, Member
from beds.kube import NODES, MissingProgram, find_program
from beds.os_host import version_of
from beds.parts import missing, need
from beds.process import CHECKOUT, wait_for
from beds.release import push_named_stream
from beds.sysroot import make_sysroot, remove

pytestmark = pytest.mark.slow


class EmptyCluster(BareCluster):
    def _load_definitions(self):
        wait_for(lambda: self._answers("/api/v1/namespaces/default"), "the default namespace")


@pytest.fixture(name="empty")
def empty_fixture(tmp_path):
    try:
        cluster = EmptyCluster(tmp_path)
        cluster.kubectl = find_program("kubectl", "run `build-aux/get-program kubectl`")
    except MissingProgram as error:
        missing(str(error))
    with cluster:
        yield cluster


def read_blocks(changes):
    """The language and text of each, with what a reader would put in."""
    page = (CHECKOUT / "docs/kubernetes.md").read_text()
    for old, new in changes.items():
        assert old in page
        page = page.replace(old, new)
    return re.findall(r"^```(\w+)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)


def test_the_tutorial_leads_from_a_bare_cluster_to_a_stream_switch(empty, tmp_path, registry):
    need("ostree")
    images = {f"registry.example.com/os/debian@sha256:HEX-OF-{version}":
              push_named_stream(registry, f"debian-{version}", version).image for version in ("12", "13")}
    empty.request("POST", NODES, {"metadata": {"name": "node-1"}})
    (tmp_path / "admin").write_text(empty.kubeconfig(user=empty.admin_user))
    (tmp_path / "policy").symlink_to(CHECKOUT / "policy")
    sysroot = make_sysroot(tmp_path / "node-1", registry.host)
    worker = Member("node-1", Agent(sysroot.path), ["--node-name", "node-1"])
    # Under --root the service outlives its deployment, so the kubeconfig must be outside of that.
    blocks = read_blocks({**images, "api.example.com:6443": f"127.0.0.1:{empty.port}",
                          "soak-seconds=300": "soak-seconds=1",
                          " /etc/mcagent/kubeconfig": f" {sysroot.var}/kubeconfig",
                          "=/etc/mcagent/kubeconfig": "=/var/kubeconfig",
                          ">/etc/mcagent/": f">{sysroot.etc}/mcagent/"})
    (sysroot.etc / "mcagent").mkdir(exist_ok=True)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/kubectl").symlink_to(empty.kubectl)
    stand_ins = (f'mcagent() {{ {shlex.join(worker.agent.command(*worker.options))} "$@"; }}\n'
                 'systemctl() { echo "systemctl $*"; }\n')
    env = environment()
    env |= {"HOME": str(tmp_path), "KUBECONFIG": f"{tmp_path}/admin", "PATH": f"{tmp_path}/bin:{env['PATH']}"}

    said, versions = "", []
    try:
        for language, text in blocks:
            if language == "yaml":
                (tmp_path / "workers.yaml").write_text(text)
                continue
            done = subprocess.run(["bash", "-ec", stand_ins + text], cwd=tmp_path, env=env, text=True,
                                  capture_output=True, timeout=ROLLOUT_SECONDS)
            assert (done.returncode, done.stderr) == (0, ""), text + worker.log()
            said += done.stdout
            if "systemctl restart mcagent" in done.stdout:
                worker.start()
            if "kubectl wait" in text:
                versions.append(version_of(sysroot.default))
    finally:
        worker.kill()
        remove(sysroot.path)
    assert versions == ["12", "13"]
    assert re.search(r"^node-1 ", said, re.MULTILINE), said
