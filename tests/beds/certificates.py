"""Certificate authorities, made by the openssl command."""

from pathlib import Path

from beds.process import run


class Authority:
    """`server` and `client` are a certificate and its key; the first is for 127.0.0.1."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True)
        self._directory = directory
        self.certificate, self._key = self._make("ca", "-addext", "keyUsage=keyCertSign")
        self.server = self._issue("server", "subjectAltName=IP:127.0.0.1")
        self.client = self._issue("client", "extendedKeyUsage=clientAuth")

    @property
    def pem(self) -> str:
        return self.certificate.read_text()

    def _make(self, name: str, *options: str | Path) -> tuple[Path, Path]:
        certificate, key = self._directory / f"{name}.crt", self._directory / f"{name}.pem"
        run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
            "-days", "2", "-subj", f"/CN={self._directory.name} {name}", "-out", certificate, "-keyout", key,
            *options)
        return certificate, key

    def _issue(self, name: str, extension: str) -> tuple[Path, Path]:
        return self._make(name, "-CA", self.certificate, "-CAkey", self._key,
                          "-addext", "basicConstraints=CA:FALSE", "-addext", extension)
