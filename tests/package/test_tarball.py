"""The tarball of `make dist`, and the RPM that is built from it. test_clone.py has gcc on Debian 12."""

import re

import pytest

CONFIGURE = "cd /srv/mcagent; autoreconf --install; mkdir build; cd build; ../configure --quiet"
RELEASES = {"bookworm": [], "trixie": ["rpm"]}


def compiler_warnings(log):
    return re.findall(r"^\S+\.[ch]:.* warning: .*", log, re.MULTILINE)


@pytest.mark.parametrize("suite", RELEASES)
def test_distcheck_passes_under_clang_with_no_warning(builder, suite):
    log = builder(suite, *RELEASES[suite]).run(f"""{CONFIGURE}
        ../build-aux/install-packages tzdata
        make -s -j$(nproc) distcheck DISTCHECK_CONFIGURE_FLAGS='CC=clang CFLAGS=-O2'""")
    assert compiler_warnings(log) == []
    assert "PASS: tests/unit/test-plan" in log and "ready for distribution" in log


def test_the_rpm_builds_under_gcc_with_no_warning_and_installs(builder):
    container = builder("trixie", *RELEASES["trixie"])
    # Debian's packages satisfy no RPM's dependencies, and its rpmbuild finds no debug information.
    log = container.run(f"""{CONFIGURE}
        make -s dist
        ../build-aux/make-package rpm mcagent-*.tar.xz /exchange/rpm --nodeps --nodebuginfo""")
    assert " -O2 " in log and compiler_warnings(log) == []

    files = container.run("rpm -i --nodeps /exchange/rpm/*/mcagent-[0-9]*.rpm; rpm -ql mcagent").split()
    assert {"/usr/bin/mcagent", "/usr/lib/systemd/system/mcagent.service", "/usr/lib/mcagent/mcagent.conf",
            "/usr/share/man/man8/mcagent.8.gz", "/usr/share/doc/mcagent/docs/usage.md"} <= set(files)
    assert container.run("mcagent --version").startswith("mcagent ")
    container.run("rpm -e mcagent; test ! -e /usr/bin/mcagent -a ! -e /usr/lib/mcagent")
