"""A host that follows a git repository."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from beds.agent import RUN_SECONDS, environment, file, machine_config, write_files
from beds.git import Repository, git
from beds.parts import need
from beds.process import CHECKOUT, Daemon, run, wait_for

FOLLOW = CHECKOUT / "examples/git/mcagent-follow-git"


def pair(text):
    """Two manifests that must only ever be applied together."""
    return {f"site/{name}.yaml": machine_config(name, files=[file(f"/etc/{name}", text)]) for name in "ab"}


def applied(tree):
    return [path.read_text() for path in (tree / "etc/a", tree / "etc/b") if path.exists()]


def revisions(agent):
    return [update["sourceRevision"] for update in agent.run("history", "--json").json["updates"]]


@pytest.fixture
def origin(tmp_path, tree):
    write_files(tree, {"etc/mcagent/mcagent.conf": "quiet-period-ms=200\n"})
    repository = Repository(tmp_path / "origin")
    write_files(repository.path, {".gitattributes": "b.yaml filter=gate\n"})
    return repository


@contextmanager
def held_between_the_two_files(tmp_path, *command):
    """Runs `command`, whose git stops before it writes b.yaml. Gives the process, and what lets it go on."""
    reached, gate = tmp_path / "reached", tmp_path / "gate"
    smudge = f"touch {reached}; until [ -e {gate} ]; do sleep 0.05; done; cat"
    env = os.environ | {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "filter.gate.smudge",
                        "GIT_CONFIG_VALUE_0": smudge}
    with subprocess.Popen(command, env=env, start_new_session=True) as process:
        try:
            wait_for(reached.exists, "git to come to the second file")
            yield process, gate.touch
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def links_to(*targets):
    def arrange(clone):
        source = clone.parent.with_name("links")
        source.mkdir()
        for target in targets:
            (source / Path(target).name).symlink_to(clone / target)
        return source
    return arrange


@pytest.mark.parametrize("source", [
    lambda clone: clone / "site", lambda clone: clone.parent, links_to("site"),
    links_to("site/a.yaml", "site/b.yaml"),
], ids=["in the clone", "above the clone", "a link to a directory", "links to files"])
def test_nothing_is_applied_in_the_middle_of_a_pull(agent, tree, origin, tmp_path, source):
    first, clone = origin.commit(pair("one")), tmp_path / "parent/clone"
    git(tmp_path, "clone", "--quiet", origin.path, clone)
    with agent.service("--from", source(clone)) as service:
        service.wait_for(lambda: revisions(agent) == [first], "the first revision")
        second = origin.commit(pair("two"))
        with held_between_the_two_files(tmp_path, "git", "-C", clone, "pull", "-q") as (pull, go_on):
            assert not (clone / "site/b.yaml").exists()
            [problem] = service.wait_for(lambda: agent.status()["problems"], "the refusal")
            assert problem["code"] == "SourceUnavailable" and f"{clone}/.git/index.lock" in problem["message"]
            assert applied(tree) == ["one", "one"]
            go_on()
            assert pull.wait() == 0
        service.wait_for(lambda: revisions(agent) == [first, second], "the second revision")
    assert applied(tree) == ["two", "two"]
    assert f"Source:  revision {second}" in agent.run("status").stdout


def test_a_whole_pull_between_the_reads_of_two_files_is_noticed(agent, tree, origin, tmp_path):
    need("strace")
    origin.commit(pair("one"))
    clone = tmp_path / "clone"
    git(tmp_path, "clone", "--quiet", origin.path, clone)
    second = origin.commit(pair("two"))
    # The leak checker does not work under a tracer.
    traced = Daemon(["strace", "-P", clone / "site/a.yaml", "-e", "trace=read", "-e",
                     "inject=read:signal=STOP:when=1", *agent.command("--once", "--apply", "--from", clone)],
                    tmp_path / "log", environment() | {"LSAN_OPTIONS": "detect_leaks=0"})
    try:
        traced.wait_for(lambda: "stopped by SIGSTOP" in traced.log(), "the read of the first file")
        git(clone, "pull", "--quiet")
    finally:
        pid = traced.process.pid
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            os.kill(int(child), signal.SIGCONT)
    assert traced.process.wait(RUN_SECONDS) == 0, traced.log()
    assert (applied(tree), revisions(agent)) == (["two", "two"], [second])


def test_an_unresolved_merge_is_previewed_but_not_applied(agent, tree, origin):
    origin.commit(pair("one"))
    git(origin.path, "switch", "--quiet", "--create", "side")
    origin.commit(pair("two"))
    git(origin.path, "switch", "--quiet", "main")
    git(origin.path, "merge", "--no-ff", "--no-commit", "side")

    assert agent.plan(origin.path).json["state"] == "Pending"
    assert "MERGE_HEAD" in agent.apply(origin.path, expect=1).output and applied(tree) == []


def linked(repository):
    git(repository.path, "worktree", "add", "--quiet", "-b", "other", "../linked")
    return repository.path.with_name("linked")


@pytest.mark.parametrize("options, arrange", [
    ([], lambda repository: repository.path / "site/a.yaml"),
    ([], lambda repository: git(repository.path, "pack-refs", "--all") or repository.path),
    ([], lambda repository: git(repository.path, "switch", "--quiet", "--detach") or repository.path),
    ([], linked),
    (["--object-format=sha256"], lambda repository: repository.path),
], ids=["a file", "packed", "detached", "linked", "sha256"])
def test_the_revision_is_read_without_git(agent, tmp_path, options, arrange):
    repository = Repository(tmp_path / "repository", *options)
    revision = repository.commit(pair("one"))
    assert agent.plan(arrange(repository)).json["sourceRevision"] == revision


def test_each_clone_below_the_source_gives_its_revision(agent, manifests):
    commits = [Repository(manifests / name).commit({"a.yaml": machine_config(name)}) for name in "ab"]
    assert agent.plan(manifests).json["sourceRevision"].split() == commits


def test_a_repository_of_all_etc_or_of_another_user_is_not_the_source(agent, tree, tmp_path):
    Repository(tree / "etc").commit({"mcagent/manifests.d/a.yaml": machine_config("a")})
    (tree / "etc/.git/index.lock").touch()
    assert agent.run("--once", "--apply", "--json").json["sourceRevision"] is None

    Repository(tmp_path / "shared").commit(pair("two"))
    (tmp_path / "shared/.git/index.lock").touch()
    os.chown(tmp_path / "shared/.git", 1000, 1000)
    assert agent.apply(tmp_path / "shared/site", "--force").json["sourceRevision"] is None


def test_the_example_outlasts_a_kill_and_keeps_two_checkouts(agent, tree, origin, tmp_path):
    state = tmp_path / "state"
    state.mkdir()
    follow = FOLLOW, f"file://{origin.path}", "main", state
    commits = [origin.commit(pair("one"))]
    with agent.service("--from", state / "current") as service:
        assert commits[0] in run(*follow) and run(*follow) == ""
        service.wait_for(lambda: revisions(agent) == commits, "the first revision")

        commits.append(origin.commit(pair("two")))
        with held_between_the_two_files(tmp_path, *follow):
            pass
        assert agent.plan(state / "current").json["changes"] == []

        for text in "three", "four":
            run(*follow)
            service.wait_for(lambda: revisions(agent) == commits, "the next revision")
            commits.append(origin.commit(pair(text)))
    assert applied(tree) == ["three", "three"] and len(list(state.glob("checkout.*"))) == 2

    shutil.rmtree(origin.path)
    assert subprocess.run(follow, capture_output=True).returncode != 0
    assert agent.plan(state / "current").json["changes"] == []


def test_systemd_accepts_the_examples_timer(tmp_path):
    need("systemd-analyze")
    for path in FOLLOW.parent.glob("*.*"):
        (tmp_path / path.name).write_text(path.read_text().replace("/usr/local/bin", str(FOLLOW.parent)))
    done = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no",
                           tmp_path / "mcagent-follow-git.timer"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
