"""The completion for bash offers what --help lists, and nothing that the program refuses."""

import re
import subprocess

import pytest

from beds.process import CHECKOUT

SCRIPT = ('source "$0"; COMP_WORDS=(mcagent "$@"); COMP_CWORD=$#; $(complete -p mcagent | cut -d" " -f3); '
          'printf "%s\\n" "${COMPREPLY[@]}"')


def complete(*words, directory=None):
    done = subprocess.run(["bash", "-c", SCRIPT, CHECKOUT / "completions/mcagent", *words], cwd=directory,
                          capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return set(done.stdout.splitlines()) - {""}


def test_it_offers_each_command_and_option_of_the_help(agent):
    text = agent.run("--help").stdout
    commands = {name for names in re.findall(r"^  mcagent (\w[\w-]*(?: \| \w+)?)", text, re.M)
                for name in names.split(" | ")}
    assert complete("") == commands | {"--once"} and "history" in commands

    offered = complete("-").union(*(complete(first, "-") for first in (*commands, "--once")))
    assert offered == set(re.findall(r"^  (?:-., )?(--[a-z-]+)", text, re.M))
    for option in re.findall(r"(--[a-z-]+)=", text):
        assert not any(word.startswith("--") for word in complete(option, "")), option


@pytest.mark.parametrize("option", ["--rollout", "--os-backend", "--format"])
def test_the_program_takes_each_value_that_it_offers(agent, option):
    values = complete("render", option, "")
    assert len(values) > 1 and values == complete("render", option, "=")
    for value in *values, "other":
        result = agent.run("render", option, value, "--output", agent.root / value, expect=None)
        assert (result.returncode == 2) == (value == "other")
    assert all(value in result.stderr for value in values)


def test_it_goes_by_the_command_and_completes_paths(tmp_path):
    (tmp_path / "a directory").mkdir()
    (tmp_path / "a file").touch()
    assert complete("--from", "=", "a", directory=tmp_path) == {"a directory", "a file"}
    assert complete("--root", "a", directory=tmp_path) == {"a directory"}
    assert complete("--root", "render", "status", "--w") == {"--watch"}
    assert complete("--root", "=", "render", "hi") == {"history"}
    assert complete("--once", "--w") == {"--with"} and complete("--once", "st") == set()
