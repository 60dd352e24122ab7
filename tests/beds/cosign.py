"""The real cosign, with keys of its own and no transparency log."""

import os
import subprocess
from pathlib import Path

from beds.front import Front
from beds.kube import MissingProgram, find_program
from beds.parts import missing
from beds.process import run
from beds.registry import PASSWORD, USER, Registry

KEY_OPTIONS = {"rsa": ("-algorithm", "RSA"), "ed25519": ("-algorithm", "ED25519")}


class Cosign:
    def __init__(self, directory: Path) -> None:
        try:
            self._program = find_program("cosign", "run `build-aux/get-program cosign`")
        except MissingProgram as error:
            missing(str(error))
        self._directory = directory
        self.has_bundles = "--use-signing-config" in self._run("sign", "--help")

    def _run(self, *args: str | Path, **variables: str) -> str:
        env = {"PATH": os.environ["PATH"], "HOME": str(self._directory), "COSIGN_PASSWORD": "", **variables}
        done = subprocess.run([self._program, *args], env=env, cwd=self._directory, stdin=subprocess.DEVNULL,
                              capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    def public_key(self, name: str) -> str:
        """Makes the pair at first use. The names rsa and ed25519 choose that algorithm over ECDSA."""
        path = self._directory / f"{name}.pub"
        if not path.exists() and name in KEY_OPTIONS:
            run("openssl", "genpkey", *KEY_OPTIONS[name], "-out", path.with_suffix(".pem"))
            self._run("import-key-pair", "--key", f"{name}.pem", "--output-key-prefix", name)
        elif not path.exists():
            self._run("generate-key-pair", "--output-key-prefix", name)
        return path.read_text()

    def sign(self, registry: Registry, image: str, key: str, *options: str, bundle: bool = False) -> None:
        self.public_key(key)
        if self.has_bundles:
            options += ("--use-signing-config=false", f"--new-bundle-format={str(bundle).lower()}")
        if registry.authority:
            options += ("--registry-username", USER, "--registry-password", PASSWORD)
        trusted = {"SSL_CERT_FILE": str(registry.authority.certificate)} if registry.authority else {}
        # Go sends all but loopback to this proxy, which lets nothing out.
        with Front(registry) as proxy:
            self._run("sign", "--yes", "--tlog-upload=false", "--key", f"{key}.key", *options, image,
                      HTTPS_PROXY=proxy.url, **trusted)
        assert not proxy.requests, f"cosign tried to reach {proxy.requests[0].path}"
