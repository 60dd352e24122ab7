"""Registries that throttle, break off, misbehave or are away."""

import fcntl
import os
import random

import pytest

from beds.agent import file, machine_config
from beds.front import Front
from beds.images import layer, os_tree, push_image
from beds.kube import Controller
from beds.os_host import version_of
from beds.registry_fixtures import host_fixture, image_fixture  # noqa: F401

NOISE = random.Random(0).randbytes(600_000)
LARGE = layer({**os_tree("1"), "usr/noise": NOISE})
BREAK = 100_000


@pytest.fixture
def front(host, registry):
    with Front(registry) as running:
        host.sysroot.allow_http(running.host)
        yield running


def test_waits_out_a_429_but_not_for_ever(host, image, front):
    def throttle(request):
        if len(front.requests) < limit:
            request.reply(429, b"", {"Retry-After": "0"})

    front.script, limit = throttle, 100
    by_digest = image.replace(front.registry.host, front.host)
    assert "429" in host.refuse("ImagePullFailed", osImageURL=by_digest)
    assert len(front.requests) == 5

    limit = 10
    assert version_of(host.apply(osImageURL=by_digest)) == "1"


def test_resumes_a_layer_where_it_broke_off(host, registry, front):
    push_image(registry, "os", [LARGE])
    front.script = lambda request: request.reply(*request.ask_registry(), break_after=BREAK)
    assert (host.apply(osImageURL=f"{front.host}/os") / "usr/noise").read_bytes() == NOISE
    assert [each.headers["Range"] for each in front.asked_for(LARGE.digest)] == [
        None, *(f"bytes={offset}-" for offset in range(BREAK, len(LARGE.blob), BREAK))]


@pytest.mark.parametrize("answer", [
    pytest.param((200, LARGE.blob), id="from-the-start"),
    pytest.param((416,), id="no-ranges"),
    pytest.param((206, LARGE.blob[7:], {"Content-Range": "bytes 7-8/9"}), id="another-range"),
    pytest.param((503,), id="busy", marks=pytest.mark.slow),
])
def test_finishes_a_layer_whatever_the_answer_to_its_range(host, registry, front, answer):
    def script(request):
        if LARGE.digest in request.path and (count := len(front.asked_for(LARGE.digest))) <= 2:
            request.reply(200, LARGE.blob, break_after=BREAK) if count == 1 else request.reply(*answer)

    push_image(registry, "os", [LARGE])
    front.script = script
    assert (host.apply(osImageURL=f"{front.host}/os") / "usr/noise").read_bytes() == NOISE


@pytest.mark.slow
def test_gives_up_a_layer_that_gets_no_further(host, registry, front):
    push_image(registry, "os", [LARGE])
    front.script = lambda request: request.reply(*request.ask_registry(with_range=False), break_after=BREAK)
    assert f"broke at byte {BREAK} " in host.refuse("ImagePullFailed", osImageURL=f"{front.host}/os")
    assert host.cached_layers() == set()


def test_bounds_what_a_registry_can_ask_of_it(host, front, tmp_path):
    for answer, reason in (
            ((307, b"", {"Location": "/v2/again"}), "more than 10 redirects"),
            ((307,), "redirects to nowhere"),
            ((307, b"", {"Location": tmp_path.as_uri()}), "no HTTP URL"),
            ((200, bytes(5 << 20)), "above the limit"),
            ((401,), "401"),
            ((401, b"", {"WWW-Authenticate": 'Bearer realm="nonsense"'}), "no HTTP URL")):
        front.script = lambda request: request.reply(*answer)
        assert reason in host.refuse("ImagePullFailed", osImageURL=f"{front.host}/os")


def test_a_node_is_not_drained_while_its_registry_is_away(host, registry, image, cluster, tmp_path):
    name = "node-without-registry"
    cluster.create_node(name)
    spec = machine_config(name, osImageURL=image, files=[file("/etc/motd", "new")])["spec"]
    cluster.create_machine_config(f"rendered-{name}", spec)
    (tmp_path / "kubeconfig").write_text(cluster.kubeconfig())
    registry.stop()

    with Controller(cluster, name) as controller, \
            host.agent.service("--kubeconfig", tmp_path / "kubeconfig", "--node-name", name) as service:
        controller.set_desired(f"rendered-{name}")
        service.wait_for(lambda: "Degraded" in [each.get("state") for each in controller.changes()],
                         "the first failure")
        away = controller.changes()
        assert not any("desiredDrain" in each for each in away)
        reason = [each["reason"] for each in away if each.get("reason")][-1]
        assert registry.host in reason and "connect" in reason

        registry.start()
        controller.wait_until_settled()
    assert any(each.get("desiredDrain") == f"drain-rendered-{name}" for each in controller.changes())
    states = [each["state"] for each in controller.changes() if "state" in each]
    assert states[states.index("Degraded"):] == ["Degraded", "Done"]
    assert version_of(host.sysroot.default) == "1"


@pytest.mark.parametrize("spoilt", ["layer", "config"])
def test_a_mirror_that_corrupts_a_blob_is_passed_over(host, registry, image, spoilt):
    def corrupt(request):
        if "/blobs/" in request.path and (layer(os_tree("1")).digest in request.path) == (spoilt == "layer"):
            status, body, headers = request.ask_registry()
            request.reply(status, body[:4] + b"\1" + body[5:], headers)

    with Front(registry) as mirror:
        mirror.script = corrupt
        conf = (f'[[registry]]\nlocation = "{registry.host}"\ninsecure = true\n'
                f'[[registry.mirror]]\nlocation = "{mirror.host}"\ninsecure = true\n')
        files = [file("/etc/containers/registries.conf", conf)]
        assert version_of(host.apply(osImageURL=image, files=files)) == "1"
        assert any("/blobs/" in request.path for request in mirror.requests)


def test_what_a_corrupt_layer_wrote_does_not_stay_in_the_repository(host, registry):
    host.sysroot.ostree("config", "set", "core.fsync", "true")
    image = push_image(registry, "os", [LARGE])
    registry.blob_path(LARGE.digest).write_bytes(LARGE.blob[:4] + b"\1" + LARGE.blob[5:])
    assert f"from {registry.host}" in host.refuse("ImageCorrupt", osImageURL=image)
    assert all(path.lstat().st_size != len(NOISE) for path in (host.sysroot.path / "ostree/repo").rglob("*"))


def test_a_dry_run_removes_what_a_killed_one_left_and_no_more(host, image, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    left, used = tmp_path / "mcagent-preview-left", tmp_path / "mcagent-preview-used"
    for directory in left, used:
        directory.mkdir(mode=0o700)
        (directory / "repo").mkdir()
    descriptor = os.open(used, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    host.plan(osImageURL=image)
    os.close(descriptor)
    assert list(tmp_path.glob("mcagent-preview-*")) == [used]
