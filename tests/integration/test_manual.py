"""The manual and the examples say what is true of the program."""

import re
import shlex
import subprocess

from beds.agent import binary, environment
from beds.process import CHECKOUT


def read(name):
    return (CHECKOUT / name).read_text()


def test_the_commands_of_the_readme_apply_the_example(tmp_path):
    (tmp_path / "examples").symlink_to(CHECKOUT / "examples")
    (tmp_path / "build/host").mkdir(parents=True)
    outputs = []
    for line in re.findall(r"^build/mcagent (.* --root .*)$", read("README.md"), re.MULTILINE):
        outputs.append(subprocess.run([binary(), *shlex.split(line, comments=True)], cwd=tmp_path, check=True,
                                      env=environment(), capture_output=True, text=True).stdout)

    plan, result, status = outputs
    assert "+pool time.example.com iburst" in plan and "Pending" in plan
    assert "Done" in result and "Done" in status
    assert (tmp_path / "build/host/etc/chrony.conf").read_text() == "pool time.example.com iburst\n"


def test_the_streams_example_renders_to_the_stream_that_its_pool_chose(agent):
    result = agent.run("render", "--json", "--from", CHECKOUT / "examples/streams.yaml")
    assert result.json["spec"]["osImageURL"] == "registry.example.com/os/debian:13"
    assert result.stderr == ""


def test_each_problem_code_is_documented_and_no_other():
    codes = set(re.findall(r'\] = "(\w+)"', read("common/error.c")))
    rows = re.findall(r"^\| (`.*?) \|", read("docs/problems.md"), re.MULTILINE)
    assert codes and codes == {code for row in rows for code in re.findall(r"`(\w+)`", row)}


def test_each_option_is_documented(agent):
    options = set(re.findall(r"--[a-z-]+", agent.run("--help").stdout))
    assert len(options) > 10
    assert options <= set(re.findall(r"--[a-z-]+", read("docs/usage.md")))


def test_the_shipped_settings_are_known_and_documented(agent, tree):
    defaults = re.findall(r"^#([a-z-]+=.*)$", read("units/mcagent.conf"), re.MULTILINE)
    (tree / "etc/mcagent").mkdir()
    (tree / "etc/mcagent/mcagent.conf").write_text("\n".join(defaults))
    assert agent.run("status").stderr == ""

    section = read("docs/usage.md").split("## Settings")[1]
    documented = re.findall(r"^\| `([a-z-]+)` \|", section, re.MULTILINE)
    assert sorted(documented) == sorted(line.split("=")[0] for line in defaults)
