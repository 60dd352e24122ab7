"""The manual and the examples say what is true of the program."""

import re
import shlex
import subprocess

from beds.agent import binary, environment, machine_config, write_manifests
from beds.parts import need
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
    hidden = re.findall(r'"([a-z-]+)", 0, G_OPTION_FLAG_HIDDEN', read("daemon/cli/options.c"))
    assert len(options) > 10 and hidden
    options |= {f"--{name}" for name in hidden if name != "step"}
    assert options <= set(re.findall(r"--[a-z-]+", read("docs/usage.md")))


def test_the_shipped_settings_are_known_and_documented(agent, tree):
    defaults = re.findall(r"^#([a-z-]+=.*)$", read("units/mcagent.conf"), re.MULTILINE)
    (tree / "etc/mcagent").mkdir()
    (tree / "etc/mcagent/mcagent.conf").write_text("\n".join(defaults))
    assert agent.run("status").stderr == ""

    section = read("docs/usage.md").split("## Settings")[1]
    documented = re.findall(r"^\| `([a-z-]+)` \|", section, re.MULTILINE)
    assert sorted(documented) == sorted(line.split("=")[0] for line in defaults)


PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """The path and the anchor of each link that stays in the tree."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_link_resolves():
    assert [f"{page.name}: {path.name}#{anchor}" for page in PAGES for path, anchor in links(page)
            if not path.exists() or anchor and anchor not in anchors(path)] == []


def test_no_page_names_a_path_beside_the_checkout():
    assert [page.name for page in PAGES if re.search(r"`\.\./\w", prose(page))] == []


def test_the_readme_leads_to_each_page():
    assert set(PAGES[1:]) - {path for path, _ in links(PAGES[0])} == set()


def test_each_setting_of_the_code_is_shipped_as_a_comment():
    table = "".join(path.read_text() for path in CHECKOUT.glob("daemon/**/settings*.c"))
    keys = re.findall(r'^    \{"([a-z-]+)", ', table, re.MULTILINE)
    assert keys and set(keys) == set(re.findall(r"^#([a-z-]+)=", read("units/mcagent.conf"), re.MULTILINE))


def man(page):
    need("man")
    done = subprocess.run(["man", "--warnings", "--no-hyphenation", "--local-file", binary().parent / page],
                          env={**environment(), "MANWIDTH": "200", "LC_ALL": "C"},
                          capture_output=True, text=True)
    assert done.returncode == 0 and done.stderr == ""
    return done.stdout


def test_the_manual_pages_have_each_command_option_and_setting(agent):
    usage = agent.run("--help").stdout
    words = {*re.findall(r"--[a-z-]+", usage), *re.findall(r"^  mcagent ([a-z-]+)", usage, re.MULTILINE)}
    assert "status" in words and words <= set(re.findall(r"[a-z-]+", man("mcagent.8")))

    keys = re.findall(r"^#([a-z-]+)=", read("units/mcagent.conf"), re.MULTILINE)
    assert keys and set(keys) <= {line.strip() for line in man("mcagent.conf.5").splitlines()}


def test_the_page_for_a_single_host_makes_a_change_and_takes_it_back(agent, tree):
    def type_in(block):
        block = block.replace("/usr/share/doc/mcagent", str(CHECKOUT)).replace("/etc/", f"{tree}/etc/")
        script = f'mcagent() {{ {shlex.join(agent.command())} "$@"; }}\nexamples={CHECKOUT}/examples\n{block}'
        return subprocess.run(["sh", "-ec", script], env=environment(), check=True, stdout=subprocess.PIPE,
                              text=True).stdout

    look, give, check, take_back = re.findall(r"```sh\n(.*?)```", read("docs/single-host.md"), re.DOTALL)
    setting = tree / "etc/sysctl.d/50-map-count.conf"
    with agent.service() as service:
        assert "+vm.max_map_count=262144" in type_in(look)
        assert "50-map-count.conf" in type_in(give)
        service.wait_for(lambda: setting.exists() and agent.status()["state"] == "Done", "the change")
        assert "Done" in type_in(check)
        type_in(take_back)
        service.wait_for(lambda: not setting.exists() and agent.status()["state"] == "Done", "its removal")


def test_the_recipe_for_following_git_works_on_a_fresh_install(agent, tree):
    block = re.search(r"## Following git.*?```sh\n(.*?)```", read("docs/operating.md"), re.DOTALL)[1]
    block = re.sub(r"/etc/|/usr/local/", lambda path: f"{tree}{path[0]}", block)
    block = block.replace("/usr/share/doc/mcagent", str(CHECKOUT))
    for name in "etc/systemd/system", "usr/local/bin":
        (tree / name).mkdir(parents=True)
    subprocess.run(["sh", "-ec", f"systemctl() {{ :; }}\n{block}"], check=True)

    write_manifests(tree / "var/lib/mcagent-git/current/a.yaml", machine_config("a", kernelArguments=["git"]))
    assert agent.run("render", "--json").json["spec"]["kernelArguments"] == ["git"]
