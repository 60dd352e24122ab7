"""Stand-ins for OpenShift's config server and for machine-config-daemon: its traces, and its validation."""

import copy
import json
import stat
import subprocess
from pathlib import Path

from beds.agent import Json, file, write_files
from beds.plain import RECORDS, UNITS, decode, entries

PREFIX = "machineconfiguration.openshift.io/"
INSTALL_COPY = "etc/mcs-machine-config-content.json"
FIRST_BOOT_FILE = "etc/ignition-machine-config-encapsulated.json"
KUBECONFIG = "etc/kubernetes/kubeconfig"
PRESET = "etc/systemd/system-preset/20-ignition.preset"
CURRENT_CONFIG = f"{RECORDS}/currentconfig"
SEED = f"{RECORDS}/node-annotations.json"
USED_SEED = f"{RECORDS}/node-annotation.json.bak"
UNCHECKED = ("/etc/kubernetes/kubelet-ca.crt", "/etc/mco/internal-registry-pull-secret.json",
             "/etc/kubernetes/static-pod-resources/configmaps/cloud-config/ca-bundle.pem")


def hollow(config: Json) -> Json:
    return {**config, "spec": {**config["spec"], "config": {"ignition": {"version": "3.2.0"}}}}


def server_files(config: Json, layered_image: str | None = None) -> dict[str, str]:
    """What the config server adds to the Ignition of `config`."""
    seed = {key: config["metadata"]["name"] for key in ("currentConfig", "desiredConfig", "firstPivotConfig")}
    if layered_image:
        seed |= {"currentImage": layered_image, "desiredImage": layered_image}
        config = {**config, "spec": {**config["spec"], "osImageURL": layered_image}}
    return {SEED: json.dumps({PREFIX + key: value for key, value in {**seed, "state": "Done"}.items()}),
            KUBECONFIG: "a bootstrap token\n", INSTALL_COPY: json.dumps(config, indent=4),
            FIRST_BOOT_FILE: json.dumps(hollow(config))}


def serve(config: Json) -> Json:
    """The Ignition that a new machine gets, in a version that Debian's ignition reads."""
    served: Json = copy.deepcopy(config["spec"]["config"])
    served["ignition"] = {"version": "3.2.0"}
    served.setdefault("storage", {}).setdefault("files", []).extend(
        file(f"/{path}", text) for path, text in server_files(config).items())
    return served


def install(root: Path, config: Json, layered_image: str | None = None) -> None:
    """As Ignition would, for a config of plain files."""
    own = {entry["path"]: decode(entry["contents"]).decode()
           for entry in entries(config["spec"], "storage", "files")}
    write_files(root, {**own, **server_files(config, layered_image)})


def show_process(root: Path, pid: int, *words: str, uid: int = 0, inner_pid: int | None = None) -> Path:
    """Puts into the tree's /proc what the kernel shows of a process."""
    pids = f"{pid}\t{inner_pid}" if inner_pid else f"{pid}"
    write_files(root / f"proc/{pid}", {
        "comm": Path(words[0]).name[:15] + "\n", "cmdline": "".join(word + "\0" for word in words),
        "status": f"Name:\tx\nUid:\t{uid}\t{uid}\t{uid}\t{uid}\nNSpid:\t{pids}\nNSsid:\t1\n"})
    return root / f"proc/{pid}"


def check_file(path: Path, data: bytes, mode: int) -> list[str]:
    if not path.is_symlink() and not path.exists():
        return [f"{path}: missing"]
    if path.lstat().st_mode != stat.S_IFREG | mode:
        return [f"{path}: mode mismatch"]
    return [] if path.read_bytes() == data else [f"{path}: content mismatch"]


def check_unit(root: Path, unit: Json) -> list[str]:
    path = root / UNITS / unit["name"]
    faults: list[str] = []
    for dropin in unit.get("dropins") or []:
        dropin_path = path.with_name(f"{path.name}.d") / dropin["name"]
        if dropin.get("contents") or dropin_path.exists():
            faults += check_file(dropin_path, (dropin.get("contents") or "").encode(), 0o644)
    if not unit.get("contents"):
        return faults
    if unit.get("mask"):
        return faults + ([] if path.resolve() == Path("/dev/null") else [f"{path}: not masked"])

    said = subprocess.run(["systemctl", f"--root={root}", "is-enabled", unit["name"]], capture_output=True,
                          text=True).stdout.strip()
    wrong = {True: ("disabled", "masked", "not-found"), False: ("enabled", "enabled-runtime"), None: ()}
    if said in wrong[unit.get("enabled")]:
        faults.append(f"{path}: {said}")
    return faults + check_file(path, unit["contents"].encode(), 0o644)


def validate(root: Path, name: str, booted_image: str | None = None, kernel_arguments: str = "") -> list[str]:
    """Why machine-config-daemon would not start on the config `name`. The OS counts with a `booted_image`."""
    text = (root / CURRENT_CONFIG).read_text()
    config = json.loads(text)
    spec = config["spec"]
    faults = [f"{path} is left" for path in (SEED, FIRST_BOOT_FILE) if (root / path).exists()]
    if config["metadata"]["name"] != name or "\n" in text.strip():
        faults.append(f"currentconfig is not one line that names {name}")

    if booted_image is not None:
        if booted_image != ((root / RECORDS / "currentimage").read_text().strip() or spec.get("osImageURL")):
            faults.append(f"booted on {booted_image}")
        faults += [f"no kernel argument {argument}" for argument in spec.get("kernelArguments") or []
                   if argument not in kernel_arguments.split(" ")]
    for entry in entries(spec, "storage", "files"):
        if entry["path"] not in UNCHECKED:
            data = decode(entry["contents"]) if entry.get("contents", {}).get("source") else b""
            faults += check_file(root / entry["path"][1:], data, entry.get("mode", 0o644))
    return faults + [fault for unit in entries(spec, "systemd", "units") for fault in check_unit(root, unit)]
