"""Many lists and watches at once, against the real API server."""

import os
import random
import subprocess
from pathlib import Path

from beds.agent import binary, check_sanitizers, environment
from beds.process import wait_for
from beds.soak import SOAK

PATH = "/api/v1/namespaces/mirrored/configmaps"
GROUPS = 8
MORE_THAN_A_PAGE = 70
ROUNDS = 100 if SOAK else 10


def count_sockets(pid, port):
    """The process's open connections to `port`."""
    rows = [line.split() for line in Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:]]
    wanted = {f"socket:[{row[9]}]" for row in rows if row[2].endswith(f":{port:04X}")}
    return sum(os.path.basename(os.path.realpath(fd)) in wanted for fd in Path(f"/proc/{pid}/fd").iterdir())


def test_mirrors_follow_their_selections_over_one_socket(cluster, tmp_path):
    dice, objects = random.Random(1), {}
    selectors = ["group", *(f"group={number}" for number in range(GROUPS))]

    def put(name, size):
        labels = {"group": str(dice.randrange(GROUPS))}
        body = {"metadata": {"name": name, "labels": labels}, "data": {"a": "x" * size}}
        method, path = ("PUT", f"{PATH}/{name}") if name in objects else ("POST", PATH)
        objects[name] = cluster.request(method, path, body)["metadata"]

    def is_mirrored():
        latest = {words[0]: words[1:] for words in map(str.split, output.read_text().split("\n")[:-1])}
        return latest == {selector: [f"{name}={metadata['resourceVersion']}"
                                     for name, metadata in sorted(objects.items())
                                     if selector in ("group", f"group={metadata['labels']['group']}")]
                          for selector in selectors}

    cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": "mirrored"}})
    for number in range(MORE_THAN_A_PAGE):
        put(f"map-{number}", 1)
    kubeconfig, output, log = (tmp_path / name for name in ("kubeconfig", "output", "log"))
    kubeconfig.write_text(cluster.kubeconfig(user=cluster.admin_user))
    command = [binary().parent / "tests/unit/print-mirrors", kubeconfig, PATH, *selectors]
    direct = {name: value for name, value in environment().items() if not name.lower().endswith("_proxy")}
    with output.open("w") as out, log.open("w") as err, subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=out, stderr=err, env=direct) as program:
        wait_for(is_mirrored, "the lists")
        for _ in range(ROUNDS):
            for size in dice.choices([1, 20_000, 300_000], k=3):
                put(f"map-{dice.randrange(MORE_THAN_A_PAGE)}", size)
            cluster.request("DELETE", f"{PATH}/{objects.pop(dice.choice(sorted(objects)))['name']}")
            # Less than the time to the next bookmark, which would hide a stream that has stalled.
            wait_for(is_mirrored, "the changes", timeout=45)
        wait_for(lambda: count_sockets(program.pid, cluster.port) == 1, "one socket")
    check_sanitizers(log.read_text())
    assert (program.returncode, log.read_text()) == (0, "")
