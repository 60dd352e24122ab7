"""Getting into registries: certificates, pull secrets, tokens, proxies and mirrors."""

import json
import ssl
from urllib.parse import parse_qs, urlsplit

import pytest

from beds.agent import file, snapshot, write_files
from beds.certificates import Authority
from beds.front import Front
from beds.images import layer, os_tree, push_image
from beds.os_host import version_of
from beds.registry import PASSWORD, USER, Registry, auth_json, encode_login
from beds.registry_fixtures import (access, authority_fixture, host_fixture, image_fixture,  # noqa: F401
                                    preview, private_fixture, publish, pull_secret, trust)
from beds.sysroot import unprotect

pytestmark = pytest.mark.slow

ALIAS = "localhost/alias"


@pytest.fixture
def front(registry, authority):
    with Front(registry, authority) as running:
        yield running


def test_the_ca_and_pull_secret_of_the_same_config_count(host, image, private):
    reference = publish(image, private, "team/os:1")
    ca, secret = access(private)
    assert "put its CA in" in host.refuse("ImagePullFailed", osImageURL=reference, files=[secret])
    assert "add a pull secret" in host.refuse("ImagePullFailed", osImageURL=reference, files=[ca])
    preview(host, osImageURL=reference, files=[ca, secret])
    assert version_of(host.apply(osImageURL=reference, files=[ca, secret])) == "1"

    newer = push_image(private, "team/os", [layer(os_tree("2"))])
    assert "401" in host.refuse("ImagePullFailed", osImageURL=newer, files=[ca])


def test_finds_cas_and_pull_secrets_in_each_place(host, private, authority):
    reference = push_image(private, "os", [layer(os_tree("1"))])
    damaged = authority.pem.replace("MII", "!")
    for ca_path, ca, secret_path in (
            (f"/etc/docker/certs.d/{private.host}/ca.crt", authority.pem, "/etc/ostree/auth.json"),
            ("/etc/pki/ca-trust/source/anchors/site.der", ssl.PEM_cert_to_DER_cert(authority.pem),
             "/etc/mco/internal-registry-pull-secret.json"),
            ("/usr/local/share/ca-certificates/site/ca.crt", damaged + authority.pem,
             "/root/.docker/config.json")):
        files = [file(ca_path, ca), pull_secret(private.host, path=secret_path)]
        preview(host, osImageURL=reference, files=files)

    unprotect(host.sysroot.default)
    for path in "run/ostree/auth.json", "usr/lib/ostree/auth.json":
        write_files(host.sysroot.default, {path: auth_json(private.host)})
        preview(host, osImageURL=reference, files=[trust(private.host, authority)])
        (host.sysroot.default / path).unlink()


def test_a_refused_login_names_what_was_tried_and_a_stale_one_hides_no_other(host, private, authority):
    reference = push_image(private, "os", [layer(os_tree("1"))])
    write_files(host.sysroot.etc, {"ostree/auth.json": auth_json(private.host, "stale-word"),
                                   "mco/internal-registry-pull-secret.json": '{"auths": "stale-word'})
    helper = file("/root/.docker/config.json", json.dumps({"credHelpers": {private.host: "ecr-login"}}))
    result = host.plan(osImageURL=reference, files=[trust(private.host, authority), helper])
    for part in "/etc/ostree/auth.json", "pull-secret.json is not valid JSON", "docker-credential-ecr-login":
        assert part in result.output
    assert "stale-word" not in result.output and encode_login(password="stale-word") not in result.output

    assert version_of(host.apply(osImageURL=reference, files=access(private))) == "1"


def test_shows_a_client_certificate(host, authority, tmp_path):
    with Registry(tmp_path / "mutual", authority, mutual=True) as mutual:
        reference = push_image(mutual, "os", [layer(os_tree("1"))])
        pair = [file(f"/etc/containers/certs.d/{mutual.host}/node.{suffix}", path.read_text())
                for suffix, path in zip(("cert", "key"), authority.client)]
        host.refuse("ImagePullFailed", osImageURL=reference, files=access(mutual))
        assert "node.key is missing" in host.refuse("ImagePullFailed", osImageURL=reference,
                                                    files=access(mutual) + pair[:1])
        assert version_of(host.apply(osImageURL=reference, files=access(mutual) + pair)) == "1"


class Tokens:
    """Wants a token, as public registries do. Each serves one blob, and must have all of `scopes`."""

    def __init__(self, front, scopes=("repository:os:pull",)):
        self.front, self.scopes, self.valid, self.asked = front, scopes, {}, []

    def __call__(self, request):
        if request.path.startswith("/token"):
            return self.issue(request)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        challenge = f'Bearer realm="{self.front.url}/token",service="front, inc"'
        if token not in self.valid:
            request.reply(401, b"", {"WWW-Authenticate": challenge})
        elif lacking := [scope for scope in self.scopes if scope not in self.valid[token]]:
            challenge += f',error="insufficient_scope",scope="{lacking[0]}"'
            request.reply(401, b"", {"WWW-Authenticate": challenge})
        elif "/blobs/" in request.path:
            del self.valid[token]

    def accepts(self, request, fields):
        return (request.headers["Authorization"] == f"Basic {encode_login()}"
                or fields.get("refresh_token") == ["secret&identity"])

    def issue(self, request):
        fields = parse_qs(request.body.decode() or urlsplit(request.path).query)
        self.asked.append(fields)
        if not self.accepts(request, fields):
            return request.reply(401)
        token = f"secret-{len(self.asked)}"
        self.valid[token] = fields["scope"]
        request.reply(200, json.dumps({"access_token" if request.body else "token": token}).encode())


def test_gets_a_token_with_its_login_and_renews_it_in_mid_pull(host, image, front, authority):
    front.script = tokens = Tokens(front)
    config = {"osImageURL": image.replace(front.registry.host, front.host)}
    ca = trust(front.host, authority)
    assert "the pull secret for" in host.refuse("ImagePullFailed", **config,
                                                files=[ca, pull_secret(front.host, "wrong")])

    tokens.asked.clear()
    assert version_of(host.apply(**config, files=[ca, pull_secret(front.host)])) == "1"
    fields = {"scope": ["repository:os:pull"], "service": ["front, inc"], "account": [USER]}
    assert tokens.asked == [fields, fields]


def test_gets_a_token_with_no_login_or_a_stale_one_and_widens_its_scope(host, image, front, authority):
    front.script = tokens = Tokens(front, ("repository:os:pull", "repository:base:pull"))
    tokens.accepts = lambda request, fields: "Authorization" not in request.headers
    for secrets in [], [pull_secret(front.host, "stale")]:
        preview(host, osImageURL=f"{front.host}/os", files=[trust(front.host, authority), *secrets])


def test_trades_an_identity_token(host, image, front, authority):
    front.script = tokens = Tokens(front)
    secret = json.dumps({"auths": {front.host: {"identitytoken": "secret&identity"}}})
    preview(host, osImageURL=f"{front.host}/os",
            files=[trust(front.host, authority), file("/etc/ostree/auth.json", secret)])
    assert tokens.asked[0]["grant_type"] == ["refresh_token"]


def test_follows_a_redirect_to_storage_under_a_system_ca_and_tells_no_secret(
        host, image, registry, front, authority, tmp_path, monkeypatch):
    public = Authority(tmp_path / "public")
    monkeypatch.setenv("SSL_CERT_FILE", str(public.certificate))
    tokens = Tokens(front)

    def redirect(request):
        tokens(request)
        if not request.answered and "/blobs/" in request.path:
            request.reply(307, b"not the blob", {"Location": f"{target}{request.path}?signature=secret-url"})

    def refuse(request):
        request.reply(401, json.dumps({"errors": [{"message": request.path}]}).encode(),
                      {"WWW-Authenticate": f'Bearer realm="{storage.url}/token"'})

    front.script = redirect
    config = {"osImageURL": f"{front.host}/os",
              "files": [trust(front.host, authority), pull_secret(front.host)]}
    with Front(registry, public) as storage, Front(registry) as plain:
        storage.script = refuse
        for target, reason in (plain.url, "redirects to plain HTTP"), (storage.url, "HTTP status 401"):
            output = host.plan(**config).output
            assert reason in output and target in output
            assert not any(secret in output for secret in ("secret-", PASSWORD, encode_login()))

        storage.script = lambda request: None
        assert version_of(host.apply(**config)) == "1"
    assert plain.requests == [] and storage.asked_for("/token") == []
    assert storage.requests and not any("Authorization" in each.headers for each in storage.requests)
    assert not any(b"secret-" in content for *_, content in snapshot(host.sysroot.var).values())


def test_goes_through_the_proxy_of_the_config_or_else_of_the_environment(host, private, monkeypatch):
    reference = push_image(private, "os", [layer(os_tree("1"))])

    def logins_at_proxy(*files):
        proxy.requests.clear()
        preview(host, osImageURL=reference, files=[*access(private), *files])
        return {request.headers["Proxy-Authorization"] for request in proxy.requests}

    with Front(private) as proxy:
        monkeypatch.setenv("no_proxy", "example.com")
        monkeypatch.setenv("https_proxy", f"http://shell:word@{proxy.host}")
        settings = f'HTTPS_PROXY="http://config:word@{proxy.host}"\n'
        assert logins_at_proxy() == {f"Basic {encode_login('shell', 'word')}"}
        logins = logins_at_proxy(file("/etc/mco/proxy.env", settings))
        assert logins == {f"Basic {encode_login('config', 'word')}"}
        assert logins_at_proxy(file("/etc/mco/proxy.env", settings + "NO_PROXY=.svc,127.0.0.0/8\n")) == set()

        for malformed in "htp://shell:secret-word", "http://shell:secret-word/":
            monkeypatch.setenv("https_proxy", f"{malformed}@{proxy.host}")
            output = host.plan(osImageURL=reference, files=access(private)).output
            assert "through the proxy: its URL is malformed" in output and "secret-word" not in output


def mirrored(*mirrors):
    """ALIAS is blocked, and has these mirrors: each a location, and a line more for its table."""
    tables = "".join(f'[[registry.mirror]]\nlocation = "{location}"\n{more}\n' for location, more in mirrors)
    return file("/etc/containers/registries.conf.d/50-mirrors.conf",
                f'[[registry]]\nlocation = "{ALIAS}"\nblocked = true\n{tables}')


def test_tries_mirrors_in_order_and_keeps_the_cause_of_each(host, registry, image, private):
    by_digest = f"{ALIAS}@{publish(image, private, 'copy:1').partition('@')[2]}"
    mirrors = mirrored((f"{registry.host}/empty", "insecure = true"), (f"{private.host}/copy", ""))
    message = host.refuse("ImagePullFailed", osImageURL=by_digest, files=[mirrors, access(private)[0]])
    first, second = message.split("] [")
    assert "/empty: " in first and "404" in first and "/copy: " in second and "401" in second

    before = len(registry.requests())
    assert version_of(host.apply(osImageURL=by_digest, files=[mirrors, *access(private)])) == "1"
    assert not any("/blobs/" in path for _, path in registry.requests()[before:])


def test_a_mirror_serves_only_its_kind_of_reference(host, registry, image):
    by_digest = f"{ALIAS}@{image.partition('@')[2]}"
    for use, served, other in ("digest-only", by_digest, ALIAS), ("tag-only", ALIAS, by_digest):
        files = [mirrored((f"{registry.host}/os", f'insecure = true\npull-from-mirror = "{use}"'))]
        preview(host, osImageURL=served, files=files)
        assert "blocked" in host.refuse("ImagePullFailed", osImageURL=other, files=files)


def test_the_registry_itself_comes_after_its_mirrors(host, registry, image):
    conf = (f'[[registry]]\nlocation = "{registry.host}"\ninsecure = true\n'
            f'[[registry.mirror]]\nlocation = "{registry.host}/mirror"\ninsecure = true\n')
    config = {"osImageURL": f"{registry.host}/os", "files": [file("/etc/containers/registries.conf", conf)]}
    preview(host, **config)
    push_image(registry, "mirror/os", [layer(os_tree("2"))])
    assert version_of(host.apply(**config)) == "2"
