"""Random Ignition configs of the versions 3.0 to 3.3. Most have no fault or one, so that no fault hides
another. They use each field in every version, whether it has the field or not."""

import base64
import gzip
import hashlib
import random
from collections.abc import Callable, Sequence
from typing import Any

from beds.agent import Json

FAULT_RATE = 0.05
GUID = "0fc63daf-8483-4772-8e79-3d69d8477de4"
BAD_PATHS = ["", "etc/a", "/etc//a", "/etc/a/", "/etc/../a", "/etc/./a", ".", "/", "/etc/a\tb"]
URLS = ["http://a.example/x", "https://u:p@a.example:8443/x?q=%zz", "HTTP://a.example", "tftp://a.example/x",
        "s3://bucket/x", "s3://bucket/x?versionId=1", "gs://bucket/x", "http://[::1]/a b", "http:x",
        "data:,x"]
BAD_URLS = ["", "a.example/x", "/x", "ftp://a.example/x", "file:///x", "http://a b/", "http://a.example:x/",
            "http://a.example/%zz", "http://a.example/\n", "s3://bucket/x?versionId=", "arn:aws:s3:::b/x",
            "://", "data:x", "http://[::1/", " http://a.example"]
DATA_URLS = ["data:,", "data:,a%20b+c%0A", "data:;base64,", "data:text/plain;charset=utf-8;base64,aGk=",
             'data:;a="b,c",x', "data:x-a/b,x", "data:,a,b;c?d=e&f", "data:;charset=utf-8,x",
             "data:,!$'()*~_.-"]
BAD_DATA_URLS = ["data:", "data:x", "data:,a b", "data:,%", "data:,%4", "data:,%zz", "data:,\u00e9",
                 "data:;base64,aGk", "data:;base64,aGk%3D", "data:;base64,a-_=", "data:;base64,a===",
                 "data:;BASE64,aGk=", "data:foo/bar,x", "data:text,x", "data:text/,x", "data:;a,x",
                 "data:;a=,x", "data:;base64;a=b,aGk=", "data:;base64,aGk=\n", "data:;base64,aGk=aGk=",
                 "DATA:,x", *(f"data:,a{c}b" for c in '<>#"{}|\\^[]`')]
UNIT_TEXTS = ["", "[Unit]\n", "[Service]\nExecStart=/bin/a \\\n  b\n# c\n; d\n\n[Install]\nWantedBy=a.target",
              "before\n[Unit]\nA=b\n", "[Unit]\r\nA = b\r\n", "  [Unit]  \n  A=\n", "[Unit]\nA=" + "x" * 2000]
BAD_UNIT_TEXTS = ["[Unit", "[Unit] x\n", "[Unit]\nA\n", "[Unit]\nA", "[Unit]\nA=b\nc\nD=e\n", "[Unit]]\n",
                  "[Unit]\nA=" + "x" * 2100, "[Unit]\nA=b\\\n\nc\n", "a [b\n", "[Unit]\n#a\\\nb\n",
                  "[Unit]\nA=b\\ \nc\n", "[Unit]\nA=b\\\n#c\nd\n", "[Un\nit]\n", "[]\n", "[Unit]\n=b\n"]
WRONG_VALUES: list[Any] = [None, "x", 1, 1.5, True, [], {}, [None], ["x"], [{}]]


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def pick(self, good: Sequence[Any], bad: Sequence[Any] = ()) -> Any:
        """What is `bad` is so for some version or some reader. None leaves the field out."""
        return self.random.choice(bad if bad and self.random.random() < FAULT_RATE else good)

    def some(self, make: Callable[[], Any], rate: float = 0.5) -> Any:
        return make() if self.random.random() < rate else None

    def several(self, make: Callable[[], Any]) -> list[Any]:
        return [make() for _ in range(self.pick([1, 1, 2], [0, 4]))]

    def flag(self) -> Any:
        return self.pick([None, None, True, False])

    def name(self) -> str:
        return f"n{self.random.randrange(12)}"

    def path(self, parent: str = "/etc") -> Any:
        return self.pick([f"{parent}/{self.name()}"] * 3 + [f"{parent}/{self.name()}/{self.name()}"],
                         [None, *BAD_PATHS])

    def verification(self, data: bytes) -> Json:
        sha256, sha512 = hashlib.sha256(data).hexdigest(), hashlib.sha512(data).hexdigest()
        return {"hash": self.pick([None, f"sha512-{sha512}", f"sha512-{sha512.upper()}", f"sha256-{sha256}"],
                                  ["", sha512, f"sha512-{sha256}", "md5-" + "0" * 32, "sha512-" + "z" * 128])}

    def headers(self) -> list[Json]:
        return self.several(lambda: {"name": self.pick([self.name()], [None, ""]),
                                     "value": self.pick(["v", None], [""])})

    def resource(self) -> Json:
        return {"source": self.pick(URLS, [None, *BAD_URLS]),
                "compression": self.pick([None, "", "gzip"], ["xz"]),
                "verification": self.some(lambda: self.verification(b""), 0.3),
                "httpHeaders": self.some(self.headers, 0.2)}

    def contents(self) -> Json:
        if self.random.random() < 0.5:
            return {"source": self.pick(DATA_URLS * 2 + BAD_DATA_URLS[:1], [None, *URLS, *BAD_URLS])
                    if self.random.random() < 0.7 else self.pick(BAD_DATA_URLS),
                    "compression": self.pick([None, ""], ["gzip", "xz"]),
                    "httpHeaders": self.some(self.headers, 0.03)}
        data = self.random.randbytes(self.random.randrange(5))
        packed = self.random.random() < 0.5
        payload = base64.b64encode(gzip.compress(data, mtime=0) if packed else data).decode()
        return {"source": self.pick([f"data:;base64,{payload}"], [None]),
                "verification": self.verification(data),
                "compression": self.pick(["gzip" if packed else None], ["GZIP"])}

    def owner(self) -> Any:
        return self.pick([None, {}, {"id": 0}, {"name": "core"}, {"id": 5, "name": ""}],
                         [{"id": 0, "name": "core"}, {"id": -1}])

    def node(self, **fields: Any) -> Json:
        return {"path": self.path(), "overwrite": self.flag(), "user": self.owner(), "group": self.owner(),
                **fields}

    def mode(self) -> Any:
        return self.pick([None, 0, 0o644, 0o777], [-1, 644, 0o4755, 0o7777, 0o10000])

    def files(self) -> Json:
        return {"storage": {
            "files": self.some(lambda: self.several(lambda: self.node(
                mode=self.mode(), contents=self.some(self.contents, 0.9),
                append=self.some(lambda: self.several(self.resource), 0.03))), 0.8),
            "directories": self.some(lambda: self.several(lambda: self.node(mode=self.mode())), 0.3),
            "links": self.some(lambda: self.several(lambda: self.node(
                hard=self.flag(), target=self.pick([self.path(), self.name()], [None, ""]))), 0.4)}}

    def unit_text(self) -> Any:
        return self.pick([None, *UNIT_TEXTS]) if self.random.random() < 0.85 else self.pick(BAD_UNIT_TEXTS)

    def units(self) -> Json:
        def dropin() -> Json:
            return {"name": self.pick([f"{self.name()}.conf"], [None, "", "a", ".conf", "a/b.conf"]),
                    "contents": self.unit_text()}

        def name() -> Any:
            suffix = self.pick(["service", "socket", "device", "mount", "automount", "swap", "target", "path",
                                "timer", "snapshot", "slice", "scope"], ["", "network", "Service"])
            return self.pick([f"{self.name()}{part}.{suffix}" for part in ("", "", "@", "@a", "\\x2d")],
                             [None, "", "a", ".service", "a b.service", "../a.service"])

        return {"systemd": {"units": self.several(lambda: {
            "name": name(), "enabled": self.flag(), "mask": self.flag(), "contents": self.unit_text(),
            "dropins": self.some(lambda: self.several(dropin), 0.3)})}}

    def names(self) -> Any:
        return self.some(lambda: self.several(self.name))

    def accounts(self) -> Json:
        return {"passwd": {
            "users": self.some(lambda: self.several(lambda: {
                "name": self.pick([self.name()], [None, "", "a:b"]), "sshAuthorizedKeys": self.names(),
                "passwordHash": self.pick([None, "", "$6$a$b"], ["a:b"]), "groups": self.names(),
                "uid": self.pick([None, 1000], [-1]), "shouldExist": self.flag()}), 0.8),
            "groups": self.some(lambda: self.several(lambda: {
                "name": self.pick([self.name()], [None, ""]), "gid": self.pick([None, 5])}))}}

    def partition(self) -> Json:
        return {"number": self.pick([None, 0, *range(1, 9)], [-1]),
                "label": self.pick([None, self.name(), self.name(), "x" * 36], ["", "a:b", "x" * 37]),
                "startMiB": self.pick([None, 0, 10, 20, 30]), "sizeMiB": self.pick([None, 0, 10, 11]),
                "guid": self.pick([None, "", GUID], ["x", GUID + "0"]), "resize": self.flag(),
                "typeGuid": self.pick([None, GUID.upper()], [GUID.replace("-", "")]),
                "shouldExist": self.pick([None] * 4 + [True, False])}

    def disks(self) -> Json:
        deletion = {"number": 9, "shouldExist": False}
        return {"storage": {"disks": self.several(lambda: {
            "device": self.path("/dev"), "wipeTable": self.flag(),
            "partitions": self.several(self.partition) + self.pick([[], [], [deletion]])})}}

    def raid(self) -> Json:
        return {"storage": {"raid": self.several(lambda: {
            "name": self.pick([self.name()], [None, ""]), "spares": self.pick([None, 0, 0, 1]),
            "level": self.pick(["linear", "raid0", "0", "stripe", "raid1", "1", "mirror", "raid4", "4",
                                "raid5", "5", "raid6", "6", "raid10", "10"], [None, "", "raid2"]),
            "devices": self.several(lambda: self.path("/dev")), "options": self.pick([None, ["-a", "-a"]])})}}

    def filesystems(self) -> Json:
        return {"storage": {"filesystems": self.several(lambda: {
            "device": self.path("/dev"), "path": self.some(lambda: self.path("/var"), 0.3),
            "format": self.pick(["ext4", "btrfs", "xfs", "swap", "vfat", "none", None], ["", "zfs"]),
            "label": self.some(lambda: "x" * self.pick([0, 11, 12, 13, 15, 16, 17, 256, 257]), 0.4),
            "uuid": self.pick([None, None, "", "x"]), "wipeFilesystem": self.flag(),
            "options": self.pick([None, None, ["-a", "-a"]]),
            "mountOptions": self.pick([None, None, ["ro", "ro"]])})}}

    def clevis(self) -> Json:
        custom = {"pin": self.pick(["tpm2", "tang", "sss"], [None, "", "x"]), "needsNetwork": self.flag(),
                  "config": self.pick(["{}"], [None, ""])}
        usual = {"tpm2": self.flag(), "threshold": self.pick([None, 0, 1]),
                 "tang": self.some(lambda: self.several(lambda: {
                     "url": self.pick([f"https://{self.name()}.example"], [None, *URLS, *BAD_URLS]),
                     "thumbprint": self.pick(["x"], [None, ""])}))}
        chosen: Json = self.pick([usual, {"custom": custom}], [{**usual, "custom": custom}])
        return chosen

    def luks(self) -> Json:
        return {"storage": {"luks": self.several(lambda: {
            "name": self.pick([self.name()], [None, "", "a/b"]), "device": self.path("/dev"),
            "label": self.pick([None, "x" * 47], ["x" * 48]), "keyFile": self.some(self.resource, 0.3),
            "clevis": self.some(self.clevis), "options": self.pick([None, ["-a", "-a"]])})}}

    def kernel_arguments(self) -> Json:
        return {"kernelArguments": {"shouldExist": self.names(), "shouldNotExist": self.names()}}

    def settings(self) -> Json:
        def proxy() -> Any:
            return self.pick([None, "http://p.example:3128", "https://p.example"], URLS + BAD_URLS)

        chosen: Json = self.pick([
            {"config": {"merge": self.several(self.resource)}}, {"config": {"replace": self.resource()}},
            {"security": {"tls": {"certificateAuthorities": self.several(self.resource)}}},
            {"proxy": {"httpProxy": proxy(), "httpsProxy": proxy(), "noProxy": self.names()},
             "timeouts": {"httpTotal": self.pick([None, 0, 5], [-1])}}])
        return {"ignition": chosen}

    def spoil(self, config: Json) -> None:
        """Gives some member another type, or its key another spelling."""
        def objects(value: Any) -> list[Json]:
            if isinstance(value, dict):
                return [value] * bool(value) + objects(list(value.values()))
            return [found for item in value for found in objects(item)] if isinstance(value, list) else []

        parent = self.random.choice(objects(config))
        key = self.random.choice(sorted(parent))
        if self.random.random() < 0.7:
            parent[key] = self.random.choice(WRONG_VALUES)
        else:
            parent[self.pick([key.upper(), key + "x"])] = parent.pop(key)

    def config(self) -> Json:
        section = self.pick([self.files, self.files, self.files, self.units, self.units, self.accounts,
                             self.disks, self.raid, self.filesystems, self.luks, self.kernel_arguments,
                             self.settings, self.settings])
        config: Json = without_none(section())
        config.setdefault("ignition", {})["version"] = self.pick(
            ["3.0.0", "3.1.0", "3.2.0", "3.3.0", "3.3.0"],
            ["3.0", "3.3.1", "3.3.0-experimental", "v3.3.0", "", "3.9.0", "3.0.0"])
        if self.random.random() < 0.12:
            self.spoil(config)
        return config


def without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_none(member) for key, member in value.items() if member is not None}
    return [without_none(item) for item in value if item is not None] if isinstance(value, list) else value


def generate(seed: int) -> Json:
    return Generator(seed).config()
