"""The agent's idea of whether a program starts, against the real kernel and ld.so in a chroot."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from beds.agent import binary, check_sanitizers, environment, write_files
from beds.parts import need
from beds.process import run

APP = "/usr/bin/app"


def copy_libraries(program, root):
    for path in re.findall(r"(/\S+) \(0x", run("ldd", program)):
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Programs that need version 2 of libouter, which needs libinner."""
    need("cc")
    top = tmp_path_factory.mktemp("built")
    write_files(top, {
        "inner.c": "int inner(void) { return 0; }",
        "outer.c": "int inner(void); int outer(void) { return inner(); }",
        "app.c": "int outer(void); int main(void) { return outer(); }",
        "plain.c": "int main(void) { return 0; }",
        "1.map": "OUTER_1 { global: outer; };",
        "2.map": "OUTER_2 { global: outer; };",
    })

    def cc(name, source, *options):
        run("cc", "-o", top / name, top / source, f"-L{top}", f"-Wl,-rpath-link,{top}", *options)

    cc("libinner.so", "inner.c", "-shared", "-fPIC")
    for name, version in ("libouter.so", 2), ("old.so", 1):
        cc(name, "outer.c", "-shared", "-fPIC", "-linner", f"-Wl,--version-script={top}/{version}.map")
    cc("app", "app.c", "-louter")
    cc("rpath", "app.c", "-louter", "-Wl,--disable-new-dtags,-rpath,/nowhere:${ORIGIN}/../own")
    cc("runpath", "app.c", "-louter", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../own")
    cc("token", "app.c", "-louter", "-Wl,-rpath,/own/$PLATFORM")
    cc("static", "plain.c", "-static")
    cc("plain", "plain.c")
    for name in "libinner.so", "static":
        data = (top / name).read_bytes()
        (top / f"foreign-{name}").write_bytes(data[:18] + b"\x08\x08" + data[20:])
        (top / f"cut-{name}").write_bytes(data[:2000])
    return top


def verdict(root, program):
    done = subprocess.run([binary().parent / "tests/unit/would-start", root, program], env=environment(),
                          capture_output=True, text=True)
    check_sanitizers(done.stderr)
    assert done.returncode == 0, done.stderr
    return done.stdout


def starts(root, *command):
    try:
        # The loader would need /proc to learn the program's $ORIGIN.
        return subprocess.run(command, env={"LD_ORIGIN_PATH": origin(root, command[0])}, capture_output=True,
                              preexec_fn=lambda: (os.chroot(root), os.chdir("/"))).returncode == 0
    except OSError:
        return False


def origin(root, program):
    return "/" + str((root / program[1:]).resolve().parent.relative_to(root.resolve()))


def libraries(directory):
    return {f"{directory}/{name}": name for name in ("libouter.so", "libinner.so")}


USUAL = {APP: "app", **libraries("/usr/lib")}
CONFIGURED = {APP: "app", **libraries("/opt/lib"),
              "/etc/ld.so.conf": b"# comment\ninclude ld.so.conf.d/*.conf\n",
              "/etc/ld.so.conf.d/opt.conf": b"  /opt/lib/ # comment\n"}

# A file is the name of one that was built, or bytes, or the target of a symlink.
CASES = {
    "usual": (USUAL, None),
    "static": ({APP: "static"}, None),
    "script": ({APP: b"#! /usr/bin/shell -e\n", "/usr/bin/shell": "plain"}, None),
    "rpath-is-inherited": ({APP: "rpath", **libraries("/usr/own")}, None),
    "runpath": ({APP: "runpath", "/usr/own/libouter.so": "libouter.so", "/usr/lib/libinner.so": "libinner.so",
                 "/usr/lib/libouter.so": "old.so"}, None),
    "origin-behind-a-link": ({APP: Path("../../opt/bin/app"), "/opt/bin/app": "rpath",
                              **libraries("/opt/own")}, None),
    "foreign-copy-is-passed-over": ({**USUAL, APP: "rpath", "/usr/own/libinner.so": "foreign-libinner.so"},
                                    None),
    "ld.so.conf": (CONFIGURED, None),
    "no-program": ({}, "the program /usr/bin/app is missing"),
    "no-program-at-all": ({APP: b"echo\n"}, "no program"),
    "cut-program": ({APP: "cut-static"}, "damaged"),
    "foreign-program": ({APP: "foreign-static"}, "another architecture"),
    "no-shell": ({APP: b"#!/usr/bin/shell\n"}, "/usr/bin/shell is missing"),
    "own-shell": ({APP: b"#!/usr/bin/app\n"}, "interpret each other"),
    "no-library": ({APP: "app"}, "/usr/bin/app needs libouter.so"),
    "no-indirect-library": ({APP: "app", "/usr/lib/libouter.so": "libouter.so"},
                            "libouter.so needs libinner.so"),
    "library-off-the-path": ({APP: "app", **libraries("/opt/lib")}, "needs libouter.so"),
    "dangling-library": ({**USUAL, "/usr/lib/libinner.so": Path("libinner.so")}, "needs libinner.so"),
    "cut-library": ({**USUAL, "/usr/lib/libinner.so": "cut-libinner.so"}, "needs libinner.so"),
    "foreign-library": ({**USUAL, "/usr/lib/libinner.so": "foreign-libinner.so"}, "needs libinner.so"),
    "old-library": ({**USUAL, "/usr/lib/libouter.so": "old.so"}, "version OUTER_2"),
    "old-library-comes-first": ({**USUAL, APP: "runpath", "/usr/own/libouter.so": "old.so"},
                                "version OUTER_2, which /usr/bin/../own/libouter.so lacks"),
    "runpath-is-not-inherited": ({APP: "runpath", **libraries("/usr/own")}, "needs libinner.so"),
}


@pytest.fixture
def make_root(built, tmp_path):
    def make(files):
        (tmp_path / "etc").mkdir()
        copy_libraries(built / "plain", tmp_path)
        for name, source in files.items():
            path = tmp_path / name[1:]
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(source, Path):
                path.symlink_to(source)
            else:
                path.write_bytes(source if isinstance(source, bytes) else (built / source).read_bytes())
                path.chmod(0o755)
        return tmp_path

    return make


def check(root, fault, program=APP):
    said = verdict(root, program)
    assert (fault in said) if fault else (said == "")
    assert starts(root, program) == (fault is None)


@pytest.mark.parametrize("files, fault", CASES.values(), ids=CASES)
def test_agrees_with_the_system(make_root, files, fault):
    root = make_root(files)
    if "/etc/ld.so.conf" in files:
        # As ldconfig.service would, at the first boot.
        assert verdict(root, APP) == ""
        run("ldconfig", "-r", root)
    check(root, fault)


@pytest.mark.parametrize("cache_format", ["new", "compat"])
def test_finds_what_only_the_cache_knows(make_root, cache_format):
    root = make_root({APP: "app", **libraries("/opt/lib")})
    run("ldconfig", "-r", root, "-c", cache_format, "/opt/lib")
    check(root, None)


def test_a_preloaded_library_counts(make_root):
    root = make_root({APP: "plain", "/etc/ld.so.preload": b"/opt/absent.so /opt/libouter.so\n",
                      "/opt/libouter.so": "libouter.so"})
    check(root, "/opt/libouter.so needs libinner.so")


def test_needs_the_loader(make_root):
    root = make_root(USUAL)
    for loader in root.glob("lib*/ld*.so*"):
        loader.unlink()
    check(root, "needs the loader")


def test_needs_the_right_to_execute(make_root):
    root = make_root(USUAL)
    (root / APP[1:]).chmod(0o644)
    check(root, "not executable")


@pytest.mark.parametrize("files, reason", [
    ({APP: "token"}, "$PLATFORM"),
    ({**USUAL, "/etc/ld.so.conf": b"include /etc/ld.so.conf\n"}, "includes more than"),
])
def test_says_so_where_it_cannot_tell(make_root, files, reason):
    assert re.match(f"unknown: .*{re.escape(reason)}", verdict(make_root(files), APP))


def test_says_so_of_a_library_too_large_to_read(make_root):
    root = make_root(USUAL)
    os.truncate(root / "usr/lib/libinner.so", 65 << 20)
    assert re.match("unknown: .*libinner.so is too large", verdict(root, APP))


def test_the_agent_itself_starts_here():
    assert verdict("/", binary().resolve()) == ""
