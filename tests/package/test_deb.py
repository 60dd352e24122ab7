"""`./run package`, and its .deb on a Debian that has never seen the sources."""

import re
import subprocess

import pytest

from beds.agent import write_files
from beds.container import Container, base
from beds.parts import need
from beds.process import CHECKOUT

INSTALL = "apt-get install -qq --no-install-recommends /exchange/mcagent.deb"
PRELUDE = """
await() { timeout 120 sh -c "until $1; do sleep 0.2; done"; }
settled() { await "$1 && mcagent status --json | grep -q '\\"state\\": *\\"Done'"; }
invocation() { systemctl show --value --property=InvocationID "$@"; }
"""
RUNTIME = {"etc/systemd/system/containerd.service":
           "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"}


@pytest.fixture(scope="module")
def deb(builder, exchange):
    builder("bookworm").run("""cd /srv/mcagent
        ./run package
        cp build/package/mcagent_*.deb /exchange/mcagent.deb""")
    return exchange / "mcagent.deb"


@pytest.fixture(scope="module")
def libraries(deb, tmp_path_factory):
    """A tree with what apt fetches for the package, since a booted container has no network."""
    directory = tmp_path_factory.mktemp("libraries")
    tree = base("bookworm", ["systemd", "systemd-sysv", "dbus", "man-db"])
    container = Container([tree], directory, deb.parent)
    container.run(f"apt-get update -qq; {INSTALL}; dpkg --purge mcagent")
    return [container.written, tree]


@pytest.fixture
def machine(libraries, deb, tmp_path):
    return Container(libraries, tmp_path, deb.parent)


def test_lintian_accepts_it(deb):
    need("lintian")
    done = subprocess.run(["lintian", "--allow-root", "--fail-on=error,warning", deb],
                          capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_with_no_source_nothing_changes_but_the_links_that_enable_it(machine):
    machine.boot(f"""touch /run/before
        {INSTALL}
        systemctl is-active mcagent
        mcagent status
        find /etc /root /home /opt /srv /boot -cnewer /run/before ! -type d >/var/tmp/install""")
    machine.boot("""systemctl is-active mcagent mcagent-commit mcagent-repair
        systemctl restart mcagent
        mcagent status
        test -z "$(systemctl --failed --no-legend)"
        find /etc /root /home /opt /srv /boot -cnewer /var/tmp/install ! -type d >/var/tmp/boot""")

    links = (machine.written / "var/tmp/install").read_text().split()
    assert links and all(re.fullmatch(r"/etc/systemd/system/.*/mcagent.*", path) for path in links), links
    ours = {"/etc/systemd/system/script.service"}
    assert set((machine.written / "var/tmp/boot").read_text().split()) <= ours


def test_a_new_user_can_follow_the_readme_and_the_page_for_a_single_host(machine):
    trial = re.findall(r"```sh\n(mkdir .*?)```", (CHECKOUT / "README.md").read_text(), re.DOTALL)[0]
    trial = trial.replace("build/", "").replace("examples/", "/usr/share/doc/mcagent/examples/")
    page = (CHECKOUT / "docs/single-host.md").read_text()
    look, give, check, take_back = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    machine.boot(f"""{PRELUDE}
{INSTALL}
man 8 mcagent | grep -e --kubeconfig
man 5 mcagent.conf | grep reboot-windows
{trial}
test -s host/etc/chrony.conf
{look}{give}
settled 'test -e /etc/sysctl.d/50-map-count.conf'
{check}{take_back}
settled 'test ! -e /etc/sysctl.d/50-map-count.conf'""")


def test_an_upgrade_and_a_removal_leave_the_workloads_running_and_able_to_start(machine):
    write_files(machine.written, RUNTIME)
    machine.boot(f"systemctl enable containerd; {INSTALL}")
    machine.boot(f"""{PRELUDE}
        systemctl show --property=Requires containerd | grep mcagent-repair
        others=$(invocation containerd mcagent-commit mcagent-repair) own=$(invocation mcagent)
        dpkg -i /exchange/mcagent.deb
        test "$(invocation containerd mcagent-commit mcagent-repair)" = "$others"
        test "$(invocation mcagent)" != "$own"

        runtime=$(invocation containerd)
        dpkg --remove mcagent
        test "$(systemctl is-active mcagent)" = inactive
        test "$(invocation containerd)" = "$runtime" """)
    machine.boot(f"""systemctl is-active containerd
        {INSTALL}
        systemctl is-enabled mcagent
        test -L /etc/systemd/system/containerd.service.requires/mcagent-repair.service""")
