"""A strict stand-in for the rpm-ostree command, which Debian does not package.

It works on a real ostree sysroot that is not running, named by --sysroot. It makes real commits from real
images and RPMs, and edits kernel arguments with libostree. Like the real one, it has each call build on the
first deployment and solve every request afresh, with the same options and the same errors. Unlike it:

- what is staged is the agent's record for such a sysroot, since libostree stages only on a running system;
- the RPM database of an image is a JSON file, and dependencies are solved by name alone;
- it reads the drop-ins of rpm-ostreed.service at each call, and obeys no proxy and no policy.json;
- run/stand-in.json in the sysroot holds the update driver and the faults that a test asks for.
"""

import argparse
import configparser
import ctypes
import gzip
import hashlib
import http.client
import io
import json
import os
import platform
import re
import shutil
import signal
import ssl
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn
from xml.etree import ElementTree

Json = dict[str, Any]

DATABASE = "usr/share/rpm/packages.json"
LAYERED = "usr/share/rpm/layered.json"
COMMON = "-q --peer --sysroot="
STATEROOT = "--stateroot= --os="
PACKAGES = "--install= --uninstall="
LOCK = "--lock-finalization"
INSTALL = f"{LOCK} --unchanged-exit-77 --idempotent --allow-inactive -n --dry-run -y -r --reboot"
OVERRIDE = f"{STATEROOT} {PACKAGES} {LOCK} -C --cache-only -n --dry-run -r --reboot"
OPTIONS = {
    "status": "--json -b --booted -J= --jsonpath= -v -a --pending-exit-77",
    "rebase": f"{STATEROOT} {PACKAGES} {LOCK} -r --reboot --download-only -C --cache-only --skip-purge "
              "--disallow-downgrade --bypass-driver --custom-origin-url= --custom-origin-description= "
              "--experimental",
    "upgrade": f"{STATEROOT} {PACKAGES} {LOCK} --unchanged-exit-77 -r --reboot --download-only -C "
               "--cache-only --allow-downgrade --check --preview --bypass-driver",
    "deploy": f"{STATEROOT} {PACKAGES} {LOCK} --register-driver= --bypass-driver",
    "install": f"{STATEROOT} {INSTALL} --uninstall= -C --cache-only --download-only -A --apply-live",
    "uninstall": f"{STATEROOT} {INSTALL} --install= --all",
    "override remove": f"{OVERRIDE} --replace=",
    "override reset": f"{OVERRIDE} -a --all",
    "kargs": f"{STATEROOT} {LOCK} --unchanged-exit-77 --append= --append-if-missing= --delete= "
             "--delete-if-present= --replace= --deploy-index= --import-proc-cmdline --editor --reboot",
    "cleanup": f"{STATEROOT} -p --pending -r --rollback -b --base -m --repomd",
}
# The real one has the others too, but ignoring one would let a test pass for the wrong reason.
IMPLEMENTED = {"peer", "sysroot", "json", "install", "uninstall", "lock_finalization", "bypass_driver",
               "register_driver", "allow_inactive", "allow_downgrade", "append", "delete", "p", "operands"}


def fail(message: str) -> NoReturn:
    sys.exit(f"error: {message}")


def parse(words: list[str]) -> tuple[str, argparse.Namespace]:
    verb = " ".join(words[:2 if words[:1] == ["override"] else 1])
    if verb not in OPTIONS:
        fail(f"Unknown command '{verb}'")
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.set_defaults(install=[], uninstall=[], allow_inactive=False)
    for option in f"{COMMON} {OPTIONS[verb]}".split():
        if option.endswith("="):
            parser.add_argument(option[:-1], action="append", default=[])
        else:
            parser.add_argument(option, action="store_true")
    parser.add_argument("operands", nargs="*")
    options, unknown = parser.parse_known_intermixed_args(words[len(verb.split()):])
    if unknown:
        fail(f"Unknown option {unknown[0]}")
    if lacking := {name for name, value in vars(options).items() if value} - IMPLEMENTED:
        fail(f"the stand-in does not implement {sorted(lacking)}")
    if not options.sysroot:
        fail("This system was not booted via libostree.")
    return verb, options


def read_key_file(path: Path) -> configparser.ConfigParser:
    parser = configparser.ConfigParser(interpolation=None, delimiters=["="])
    parser.read(path)
    return parser


@dataclass
class Deployment:
    commit: str
    options: str
    reference: str | None
    refspec: str | None
    packages: set[str] = field(default_factory=set)
    removals: set[str] = field(default_factory=set)

    @staticmethod
    def read(commit: str, options: str, origin: configparser.ConfigParser) -> "Deployment":
        def names(group: str, key: str) -> set[str]:
            return set(origin.get(group, key, fallback="").split(";")) - {""}

        source = origin["origin"]
        if not {"container-image-reference", "refspec", "baserefspec"} & set(source):
            fail("Parsing origin: Failed to find refspec/baserefspec/container-image-reference in origin")
        return Deployment(commit, options, source.get("container-image-reference"),
                          source.get("refspec", source.get("baserefspec")),
                          names("packages", "requested"), names("overrides", "remove"))

    def origin(self) -> str:
        """Made afresh, so whatever else the last one said is lost."""
        key = "baserefspec" if self.packages or self.removals else "refspec"
        text = "[origin]\n" + (f"container-image-reference={self.reference}\n" if self.reference
                               else f"{key}={self.refspec}\n")
        for head, names in ("[packages]\nrequested", self.packages), ("[overrides]\nremove", self.removals):
            if names:
                text += f"{head}={';'.join(sorted(names))};\n"
        return text


class System:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = path / "ostree/mcagent-staged"
        entries = [dict(line.split(" ", 1) for line in entry.read_text().splitlines())
                   for entry in path.glob("boot/loader/entries/*.conf")]
        options = max(entries, key=lambda entry: int(entry["version"]))["options"]
        self.root: Path = (path / re.findall(r"\bostree=/(\S+)", options)[0]).resolve()
        self.stateroot = self.root.parent.parent
        self.booted = Deployment.read(self.root.stem, options, read_key_file(Path(f"{self.root}.origin")))
        self.staged = None
        if self.record.exists():
            record = read_key_file(self.record)
            self.staged = Deployment.read(record["staged"]["commit"], record["staged"]["options"], record)
        self.first = self.staged or self.booted

    def locate(self, path: str) -> Path:
        """In the sysroot's /var, or else among the test's own files."""
        inside = self.stateroot / path.lstrip("/")
        return inside if inside.exists() else Path(path)

    def ostree(self, *args: str | Path, check: bool = True) -> str:
        return subprocess.run(["ostree", f"--repo={self.path}/ostree/repo", *args], check=check, text=True,
                              stdout=subprocess.PIPE, stderr=None if check else subprocess.DEVNULL).stdout

    def read_json(self, commit: str, path: str) -> Json:
        document: Json = json.loads(self.ostree("cat", commit, f"/{path}", check=False) or "{}")
        return document

    def base_of(self, deployment: Deployment) -> str:
        layered = deployment.packages or deployment.removals
        return self.ostree("rev-parse", f"{deployment.commit}^").strip() if layered else deployment.commit

    def digest_of(self, base: str) -> str:
        return self.ostree("show", "--print-metadata-key=ostree.manifest-digest", base,
                           check=False).strip("'\n")

    def commit(self, tree: Path, *options: str) -> str:
        commit = self.ostree("commit", "--orphan", "--timestamp=@0", "--no-xattrs", *options,
                             f"--tree=dir={tree}").strip()
        (self.path / "ostree/repo/refs/heads" / f"rpmostree-{commit}").write_text(commit + "\n")
        return commit

    def stage(self, deployment: Deployment, locked: bool) -> None:
        self.record.write_text(f"{deployment.origin()}[staged]\nstateroot={self.stateroot.name}\n"
                               f"commit={deployment.commit}\noptions={deployment.options}\n"
                               f"unlocked={str(not locked).lower()}\n")


class Unit:
    """What rpm-ostreed.service sees, given its drop-ins in /run."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.mounts: dict[str, Path] = {}
        self.environment: dict[str, str] = {}
        for path in sorted(system.path.glob("run/systemd/system/rpm-ostreed.service.d/*.conf")):
            for key, value in read_key_file(path)["Service"].items():
                self.apply(key, value.removeprefix("-"))

    def apply(self, key: str, value: str) -> None:
        if key == "bindreadonlypaths":
            source, target = value.split(":")
            if not self.locate(target).exists():
                fail(f"systemd would make the mount point {target}")
            self.mounts[target] = self.system.path / source[1:]
        elif key in ("environment", "environmentfile"):
            text = value if key == "environment" else (self.system.path / value[1:]).read_text()
            self.environment.update(re.findall(r"^(\w+)=(.*)", text, re.MULTILINE))
        else:
            fail(f"the stand-in does not implement {key}")

    def locate(self, path: str) -> Path:
        for target, source in self.mounts.items():
            if Path(path).is_relative_to(target):
                return source / Path(path).relative_to(target)
        return self.system.root / path[1:]

    def endpoints(self, name: str) -> list[tuple[str, bool]]:
        """Where to look for the repository `name`, in order, and whether without TLS."""
        directory = self.locate("/etc/containers")
        files = [*directory.glob("registries.conf"), *sorted(directory.glob("registries.conf.d/*.conf"))]
        tables = {table.get("prefix") or table["location"]: table
                  for path in files for table in tomllib.loads(path.read_text()).get("registry", [])}
        prefix = max((each for each in tables if f"{name}/".startswith(f"{each}/")), key=len, default="")
        table = {"location": prefix, **tables.get(prefix, {})}
        return [(each["location"] + name.removeprefix(prefix), each.get("insecure", False))
                for each in [*table.get("mirror", []), table] if not each.get("blocked")]

    def connect(self, host: str, insecure: bool) -> http.client.HTTPConnection:
        if insecure:
            return http.client.HTTPConnection(host, timeout=300)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        bundle = self.locate(self.environment.get("SSL_CERT_FILE", "/etc/pki/tls/certs/ca-bundle.crt"))
        for path in bundle, *self.locate(f"/etc/containers/certs.d/{host}").glob("*.crt"):
            if path.exists():
                context.load_verify_locations(path)
        return http.client.HTTPSConnection(host, timeout=300, context=context)


class Source:
    """An image in a registry, or in a directory."""

    def __init__(self, system: System, reference: str) -> None:
        self.system = system
        self.unit = Unit(system)
        form = re.fullmatch(r"ostree-(?:unverified-registry:|(?:unverified-image|image-signed):"
                            r"(?:docker://|oci:))(.+)", reference)
        if not form:
            fail(f"Invalid refspec {reference}")
        self.directory = system.locate(form[1]) if ":oci:" in reference else None
        self.host, _, rest = str(form[1]).partition("/")
        self.repository, self.name = [*re.split("[@:]", rest, maxsplit=1), "latest"][:2]
        if "@" in self.name:
            fail("Creating importer: Docker references with both a tag and digest are not supported")

    def get(self, kind: str, name: str) -> bytes:
        if self.directory:
            return (self.directory / ("blobs/" + name.replace(":", "/") if ":" in name
                                      else "index.json")).read_bytes()
        files = [self.system.path / "run/ostree/auth.json", self.system.root / "etc/ostree/auth.json"]
        auths: Json = next((json.loads(each.read_text())["auths"] for each in files if each.exists()), {})
        cause = "registry is blocked"
        for location, insecure in self.unit.endpoints(f"{self.host}/{self.repository}"):
            host, _, repository = location.partition("/")
            headers = {"Accept": "application/vnd.oci.image.manifest.v1+json, "
                                 "application/vnd.oci.image.index.v1+json"}
            if host in auths:
                headers["Authorization"] = "Basic " + auths[host]["auth"]
            connection = self.unit.connect(host, insecure)
            try:
                connection.request("GET", f"/v2/{repository}/{kind}/{name}", headers=headers)
                reply = connection.getresponse()
            except OSError as error:
                cause = str(error)
                continue
            if reply.status == 200:
                return reply.read()
            cause = reply.reason
        fail(f"Creating importer: failed to invoke method OpenImage: reading {name}: {cause}")

    def pull(self, scratch: Path) -> str:
        manifest = self.get("manifests", self.name)
        if entries := json.loads(manifest).get("manifests"):
            manifest = self.get("manifests", entries[0]["digest"])
        config = json.loads(self.get("blobs", json.loads(manifest)["config"]["digest"]))
        if not {"ostree.bootable", "containers.bootc"} & set(config["config"]["Labels"]):
            fail("Preparing import: Target image does not have ostree.bootable label")
        for layer in json.loads(manifest)["layers"]:
            subprocess.run(["tar", "-xzC", scratch], input=self.get("blobs", layer["digest"]), check=True)
            for whiteout in list(scratch.rglob(".wh.*")):
                subprocess.run(["rm", "-rf", whiteout, whiteout.with_name(whiteout.name[4:])], check=True)
        (scratch / "etc").rename(scratch / "usr/etc")
        digest = "sha256:" + hashlib.sha256(manifest).hexdigest()
        return self.system.commit(scratch, f"--add-metadata-string=ostree.manifest-digest={digest}")


def read_repository(directory: Path) -> Json:
    index = ElementTree.parse(directory / "repodata/repomd.xml")
    location = index.findall("{*}data[@type='primary']/{*}location")[0].attrib["href"]
    primary = ElementTree.fromstring(gzip.decompress((directory / location).read_bytes()))
    return {package.findtext("{*}name", ""): {
        "file": str(directory / package.findall("{*}location")[0].attrib["href"]),
        **{kind: [entry.attrib["name"] for entry in package.findall(f"{{*}}format/{{*}}{kind}/*")]
           for kind in ("provides", "requires")},
    } for package in primary if package.findtext("{*}arch") in (platform.machine(), "noarch")}


def read_repositories(system: System) -> Json:
    """Those of the booted /etc, whatever the new deployment's will be."""
    sections = [parser[name] for path in sorted(system.root.glob("etc/yum.repos.d/*.repo"))
                for parser in [read_key_file(path)] for name in parser.sections()
                if parser[name].getboolean("enabled", True)]
    if not sections:
        fail("No enabled repositories")
    packages = {}
    for section in sections:
        directory = system.locate(section["baseurl"].removeprefix("file://"))
        if (directory / "repodata").is_dir():
            packages.update(read_repository(directory))
        elif not section.getboolean("skip_if_unavailable", False):
            fail(f"Updating rpm-md repo '{section.name}': cannot update repo '{section.name}'")
    return packages


def solve(requested: set[str], base: Json, available: Json) -> Json:
    if missing := requested - set(available):
        fail(f"Packages not found: {', '.join(sorted(missing))}")
    provided = {name for package in base.values() for name in package["provides"]}
    chosen, queue = {}, sorted(requested)
    for name in queue:
        chosen[name] = available[name]
        for need in set(available[name]["requires"]) - provided:
            providers = [each for each, package in available.items() if need in package["provides"]]
            if not providers:
                fail("Could not depsolve transaction; 1 problem detected:\n"
                     f" Problem: conflicting requests\n  - nothing provides {need} needed by {name}")
            queue += set(providers[:1]) - set(queue)
    return chosen


def assemble(system: System, new: Deployment, base: str, online: bool, tree: Path) -> str:
    if not new.packages and not new.removals:
        return base
    system.ostree("checkout", "--force-copy", base, tree)
    database = json.loads((tree / DATABASE).read_text())
    for name in new.removals & set(database):
        for path in database.pop(name)["directories"]:
            shutil.rmtree(tree / path)

    requested = new.packages - set(database)
    available = (read_repositories(system) if online and requested
                 else system.read_json(system.first.commit, LAYERED))
    chosen = solve(requested, database, available)
    cache = system.stateroot / "var/cache/rpm-ostree"
    cache.mkdir(parents=True, exist_ok=True)
    for package in chosen.values():
        cached = cache / Path(package["file"]).name
        if online:
            with open(package["file"], "rb") as rpm:
                cached.write_bytes(subprocess.run(["rpm2archive", "-"], stdin=rpm, stdout=subprocess.PIPE,
                                                  check=True).stdout)
        with tarfile.open(fileobj=io.BytesIO(cached.read_bytes())) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                content = archive.extractfile(member)
                assert content
                (tree / member.name).parent.mkdir(parents=True, exist_ok=True)
                (tree / member.name).write_bytes(content.read())
    (tree / LAYERED).write_text(json.dumps(chosen))

    kernels = len(list(tree.glob("usr/lib/modules/*/vmlinuz")))
    if kernels != 1:
        fail("Multiple subdirectories found in: usr/lib/modules" if kernels else "Unable to find kernel")
    return system.commit(tree, f"--parent={base}", "--add-metadata=rpmostree.clientlayer=true")


def edit_requests(new: Deployment, verb: str, options: argparse.Namespace) -> None:
    def operands(of: str) -> list[str]:
        return list(options.operands) if verb == of else []

    for name in operands("uninstall") + options.uninstall:
        if name not in new.packages:
            fail(f"Package/capability '{name}' is not currently requested")
        new.packages.remove(name)
    for name in operands("install") + options.install:
        if name in new.packages:
            fail(f"Package/capability '{name}' is already requested")
        new.packages.add(name)
    for name in operands("override reset"):
        if name not in new.removals:
            fail(f"No overrides for package '{name}'")
        new.removals.remove(name)
    for name in operands("override remove"):
        if name in new.removals:
            fail(f"Override already exists for package '{name}'")
        new.removals.add(name)


def change(system: System, verb: str, options: argparse.Namespace, scratch: Path) -> Deployment | None:
    first = system.first
    if bool(options.operands) == (verb == "upgrade"):
        fail("Wrong number of arguments")
    new = replace(first, packages=set(first.packages), removals=set(first.removals))
    base = system.base_of(first)
    if verb == "rebase":
        if options.operands[0] == first.reference:
            fail(f"Old and new refs are equal: {first.reference}")
        new.reference = options.operands[0]
    edit_requests(new, verb, options)
    pulls = verb in ("rebase", "upgrade")
    if pulls:
        (scratch / "image").mkdir()
        base = Source(system, str(new.reference)).pull(scratch / "image")

    added, removed = new.packages - first.packages, new.removals - first.removals
    database = system.read_json(base, DATABASE) if added or removed else {}
    for name in sorted(removed - set(database)):
        fail(f'Package "{name}" not found')
    for name in sorted(added & set(database)):
        if not options.allow_inactive:
            fail(f'"{name}" is already provided by: {name}. Use --allow-inactive to explicitly require it.')
    new.commit = assemble(system, new, base, pulls or bool(added), scratch / "tree")
    return None if new == first else new


def edit_kargs(first: Deployment, options: argparse.Namespace) -> Deployment | None:
    if not options.delete and not options.append:
        print(first.options)
        return None

    class GError(ctypes.Structure):
        _fields_ = [("domain", ctypes.c_uint32), ("code", ctypes.c_int), ("message", ctypes.c_char_p)]

    library = ctypes.CDLL("libostree-1.so.1")
    library.ostree_kernel_args_from_string.restype = ctypes.c_void_p
    library.ostree_kernel_args_to_string.restype = ctypes.c_char_p
    kargs = ctypes.c_void_p(library.ostree_kernel_args_from_string(first.options.encode()))
    for argument in options.delete:
        error = ctypes.POINTER(GError)()
        if not library.ostree_kernel_args_delete(kargs, argument.encode(), ctypes.byref(error)):
            fail(error.contents.message.decode())
    for argument in options.append:
        library.ostree_kernel_args_append(kargs, argument.encode())
    return replace(first, options=library.ostree_kernel_args_to_string(kargs).decode())


def describe(system: System, deployment: Deployment) -> Json:
    source: Json = {"origin": deployment.refspec}
    if deployment.reference:
        source = {"container-image-reference": deployment.reference}
        if digest := system.digest_of(system.base_of(deployment)):
            source["container-image-reference-digest"] = digest
    return {"osname": system.stateroot.name, "checksum": deployment.commit, **source,
            "booted": deployment is system.booted, "staged": deployment is system.staged,
            "requested-packages": sorted(deployment.packages),
            "requested-base-removals": sorted(deployment.removals)}


def transact(system: System, verb: str, options: argparse.Namespace, state: Json) -> None:
    driver = state.get("driver")
    if verb in ("rebase", "upgrade", "deploy") and state.get("driver_active") and not options.bypass_driver:
        assert driver
        fail(f"Updates and deployments are driven by {driver['driver-name']} ({driver['driver-sd-unit']})\n"
             f"See {driver['driver-name']}'s documentation\nUse --bypass-driver to bypass it")
    if faults := state.get("fail", {}).get(verb):
        if meanwhile := state.pop("meanwhile", None):
            system.stage(replace(system.first, options=f"{system.first.options} {meanwhile}"), locked=False)
        fail(faults.pop(0))

    if verb == "deploy":
        if options.operands != [""] or not options.register_driver:
            fail("the stand-in deploys no revisions")
        state["driver"] = {"driver-name": options.register_driver[-1], "driver-sd-unit": "session-1.scope"}
    elif verb == "cleanup":
        system.record.unlink(missing_ok=True)
    else:
        with tempfile.TemporaryDirectory(dir=system.path / "ostree/repo/tmp") as scratch:
            new = (edit_kargs(system.first, options) if verb == "kargs"
                   else change(system, verb, options, Path(scratch)))
        if new:
            system.stage(new, options.lock_finalization and not state.get("ignore_lock"))


def main() -> None:
    verb, options = parse(sys.argv[1:])
    system = System(Path(options.sysroot[-1]))
    path = system.path / "run/stand-in.json"
    state = json.loads(path.read_text())
    state["calls"].append({"verb": verb, "arguments": sys.argv[1:],
                           "bus": os.environ.get("DBUS_SYSTEM_BUS_ADDRESS"),
                           "mounts": list(Unit(system).mounts)})
    try:
        if verb == "status":
            deployments = [describe(system, each) for each in (system.staged, system.booted) if each]
            transaction = state["transactions"].pop(0) if state.get("transactions") else None
            print(json.dumps({"deployments": deployments, "transaction": transaction, "cached-update": None,
                              "update-driver": state.get("driver")}))
        else:
            transact(system, verb, options, state)
    finally:
        kill = state.get("kill_caller_after") == verb and state.pop("kill_caller_after")
        path.write_text(json.dumps(state))
    if kill:
        os.kill(os.getppid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
