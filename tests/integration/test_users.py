"""SSH keys and password hashes."""

import os

import pytest

from beds.agent import ACCOUNTS, snapshot, write_files
from beds.plain import KEYS, apply, changes, plan, visible

OWN_HASH = "$6$own$chosenbytheuser"
NEW_HASH = "$6$new$fromtheconfig"


def shadow_with(hash_of_core):
    return ACCOUNTS["etc/shadow"].replace("core:*", f"core:{hash_of_core}")


def keys(*given, name="core"):
    return [{"name": name, "sshAuthorizedKeys": list(given)}]


@pytest.mark.parametrize("name, home, number", [("core", "home/core", 1000), ("root", "root", 0)])
def test_keys_are_private_to_their_user_and_cost_no_disruption(agent, tree, name, home, number):
    result = apply(agent, users=keys("ssh-ed25519 B b@host", "ssh-rsa A", name=name))
    assert snapshot(tree / home) == {
        ".ssh": ("drwx------", number, number, b""),
        ".ssh/authorized_keys.d": ("drwx------", number, number, b""),
        KEYS: ("-rw-------", number, number, b"ssh-ed25519 B b@host\nssh-rsa A\n")}
    assert (changes(result), result.json["disruption"]) == ([("add", "user", name)], [])


def test_withdrawn_keys_are_gone_and_the_user_keeps_the_rest(agent, tree):
    write_files(tree, {"etc/shadow": shadow_with(OWN_HASH),
                       "home/core/.ssh/authorized_keys": "ssh-rsa OWN\n"})
    before = visible(tree)
    apply(agent, users=keys("ssh-rsa MANAGED"))
    assert (tree / "home/core" / KEYS).read_text() == "ssh-rsa MANAGED\n"
    for users in keys(), []:
        apply(agent, users=users)
        assert visible(tree) == before


def test_key_that_ignition_wrote_can_be_withdrawn(agent, tree):
    write_files(tree, {f"home/core/{KEYS}": "ssh-rsa MANAGED\n"})
    apply(agent, users=keys("ssh-rsa MANAGED"))
    apply(agent)
    assert not (tree / "home/core" / KEYS).exists()


def test_home_is_found_through_a_symlink_of_the_os(agent, tree):
    (tree / "home").rename(tree / "var/home")
    (tree / "home").symlink_to("var/home")
    apply(agent, users=keys("ssh-rsa A"))
    assert (tree / "var/home/core" / KEYS).read_text() == "ssh-rsa A\n"


def plant(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    os.lchown(path, 1000, 1000)


@pytest.mark.parametrize("link", [".ssh", ".ssh/authorized_keys.d"])
def test_users_symlink_does_not_lead_keys_into_another_home(agent, tree, link):
    (tree / "root/.ssh").mkdir()
    plant(tree / "home/core" / link, "/root/.ssh")
    before = snapshot(tree)
    result = plan(agent, "--apply", users=keys("ssh-rsa A"), expect=1)
    assert result.codes == ["PathConflict"] and f"/home/core/{link}" in result.stdout
    assert snapshot(tree) == before


def test_users_symlink_in_place_of_the_key_file_is_replaced(agent, tree):
    plant(tree / "home/core" / KEYS, "/etc/shadow")
    apply(agent, users=keys("ssh-rsa A"))
    assert snapshot(tree)[f"home/core/{KEYS}"] == ("-rw-------", 1000, 1000, b"ssh-rsa A\n")
    assert (tree / "etc/shadow").read_text() == ACCOUNTS["etc/shadow"]


def test_users_later_symlink_does_not_lead_the_removal_into_another_home(agent, tree):
    write_files(tree, {f"root/{KEYS}": "ssh-rsa ROOT\n"})
    apply(agent, users=keys("ssh-rsa A"))
    (tree / "home/core/.ssh").rename(tree / "home/core/moved")
    plant(tree / "home/core/.ssh", "/root/.ssh")
    apply(agent)
    assert (tree / "root" / KEYS).read_text() == "ssh-rsa ROOT\n"


@pytest.mark.parametrize("own, given, written, afterwards", [
    pytest.param(OWN_HASH, NEW_HASH, NEW_HASH, OWN_HASH, id="own-password-returns"),
    pytest.param(NEW_HASH, NEW_HASH, NEW_HASH, "*", id="installed-hash-is-locked"),
    pytest.param(OWN_HASH, "", "*", OWN_HASH, id="empty-hash-locks"),
])
def test_hash_changes_one_field_until_it_is_dropped(agent, tree, own, given, written, afterwards):
    write_files(tree, {"etc/shadow": shadow_with(own)})
    apply(agent, users=[{"name": "core", "passwordHash": given}])
    assert snapshot(tree)["etc/shadow"] == ("-rw-------", 0, 0, shadow_with(written).encode())
    apply(agent)
    assert (tree / "etc/shadow").read_text() == shadow_with(afterwards)


def test_accounts_added_meanwhile_outlive_the_hash(agent, tree):
    alice = "alice:$6$a:19000:0:99999:7:::\n"
    apply(agent, users=[{"name": "core", "passwordHash": NEW_HASH}])
    write_files(tree, {"etc/shadow": shadow_with(NEW_HASH) + alice})
    apply(agent)
    assert (tree / "etc/shadow").read_text() == ACCOUNTS["etc/shadow"] + alice


def test_hashes_appear_in_no_output_and_in_no_public_file(agent, tree):
    write_files(tree, {"etc/shadow": shadow_with(OWN_HASH)})
    output = plan(agent, "--apply", "--diff", users=[{"name": "core", "passwordHash": NEW_HASH}]).output
    public = [entry[3].decode() for entry in snapshot(tree).values() if entry[0][4:] != "------"]
    assert [text for text in (output, agent.run("status").output, *public) if "$6$" in text] == []
