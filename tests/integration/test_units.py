"""Units, drop-ins, masks and enablement."""

import shutil

import pytest

from beds.agent import file, snapshot, write_files
from beds.parts import need
from beds.plain import UNITS, apply, changes, plan, service, visible
from beds.process import run

SHIPPED = "usr/lib/systemd/system"


def ship(tree, units):
    write_files(tree, {f"{SHIPPED}/{name}": text for name, text in units.items()})


def links(tree):
    return {name: entry[3].decode() for name, entry in snapshot(tree / UNITS).items() if entry[0][0] == "l"}


def add_links(tree, wanted):
    for name, target in wanted.items():
        (tree / UNITS / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / UNITS / name).symlink_to(target)


def test_unit_and_drop_in_are_written_exactly(agent, tree):
    result = apply(agent, units=[{"name": "a.service", "contents": service(),
                                  "dropins": [{"name": "10-x.conf", "contents": "[Unit]\nAfter=b"}]}])
    assert changes(result) == [("add", "unit", "a.service")]
    assert snapshot(tree / UNITS) == {"a.service": ("-rw-r--r--", 0, 0, service().encode()),
                                      "a.service.d": ("drwxr-xr-x", 0, 0, b""),
                                      "a.service.d/10-x.conf": ("-rw-r--r--", 0, 0, b"[Unit]\nAfter=b")}


def test_unit_of_the_os_is_enabled_without_a_unit_file(agent, tree):
    ship(tree, {"kdump.service": service()})
    assert apply(agent, units=[{"name": "kdump.service", "enabled": True}]).json["warnings"] == []
    assert links(tree) == {"multi-user.target.wants/kdump.service": f"/{SHIPPED}/kdump.service"}
    assert not (tree / UNITS / "kdump.service").exists()


@pytest.mark.parametrize("fields", [{}, {"contents": "[Service]\nExecStart=/bin/true\n"}],
                         ids=["absent", "no-install-section"])
def test_enabling_what_cannot_be_enabled_warns(agent, tree, fields):
    [warning] = apply(agent, units=[{"name": "kdump.service", "enabled": True, **fields}]).json["warnings"]
    assert "kdump.service" in warning
    assert links(tree) == {}


def test_emptied_drop_in_loses_its_text_and_is_no_drift(agent, tree):
    def with_text(text):
        return [{"name": "a.service", "dropins": [{"name": "10-x.conf", "contents": text}]}]

    apply(agent, units=with_text("[Unit]\nAfter=b\n"))
    assert changes(apply(agent, units=with_text(""))) == [("change", "unit", "a.service")]
    assert [entry for entry in snapshot(tree / UNITS).values() if entry[3]] == []
    assert plan(agent, "--exit-code", units=with_text("")).json["state"] == "Done"


@pytest.mark.parametrize("name, unit", [
    ("a.service", {"contents": service()}),
    ("a.service.d/10-x.conf", {"dropins": [{"name": "10-x.conf", "contents": service()}]}),
], ids=["unit", "drop-in"])
def test_unit_that_moves_between_files_and_units_stays(agent, tree, name, unit):
    as_file = {"files": [file(f"/{UNITS}/{name}", service())]}
    apply(agent, **as_file)
    for parts in {"units": [{"name": "a.service", **unit}]}, as_file:
        assert changes(apply(agent, **parts)) == []
        assert (tree / UNITS / name).read_text() == service()
    apply(agent)
    assert not (tree / UNITS / name).exists()


def test_unit_is_linked_as_its_install_section_says_and_then_as_before(agent, tree):
    before = visible(tree)
    for target in "network-online.target", "sysinit.target":
        text = service(f"WantedBy={target}")
        apply(agent, units=[{"name": "a.service", "enabled": True, "contents": text}])
        assert links(tree) == {f"{target}.wants/a.service": f"/{UNITS}/a.service"}
    apply(agent)
    assert visible(tree) == before


@pytest.mark.parametrize("was_enabled", [True, False])
@pytest.mark.parametrize("enabled", [True, False])
def test_unit_without_enabled_has_the_enablement_from_before(agent, tree, was_enabled, enabled):
    ship(tree, {"a.service": service()})
    link = {"multi-user.target.wants/a.service": f"/{SHIPPED}/a.service"}
    add_links(tree, link if was_enabled else {})

    apply(agent, units=[{"name": "a.service", "enabled": enabled}])
    assert links(tree) == (link if enabled else {})
    apply(agent, units=[{"name": "a.service"}])
    assert links(tree) == (link if was_enabled else {})


def test_mask_wins_over_contents_and_gives_the_admins_unit_back(agent, tree):
    write_files(tree, {f"{UNITS}/a.service": "# the admin's\n"})
    apply(agent, units=[{"name": "a.service", "mask": True, "contents": service()}])
    assert links(tree) == {"a.service": "/dev/null"}
    apply(agent, units=[{"name": "a.service"}])
    assert snapshot(tree / UNITS) == {"a.service": ("-rw-r--r--", 0, 0, b"# the admin's\n")}


def test_mask_false_removes_only_a_mask(agent, tree):
    write_files(tree, {f"{UNITS}/real.service": service()})
    add_links(tree, {"masked.service": "/dev/null"})
    before = visible(tree)
    apply(agent, units=[{"name": name, "mask": False} for name in ("real.service", "masked.service")])
    assert list(snapshot(tree / UNITS)) == ["real.service"]
    apply(agent)
    assert visible(tree) == before


def test_dropping_a_drop_in_spares_the_admins_unit(agent, tree):
    write_files(tree, {f"{UNITS}/a.service": service(), f"{UNITS}/a.service.d/mine.conf": ""})
    before = visible(tree)
    apply(agent, units=[{"name": "a.service", "dropins": [{"name": "10-x.conf", "contents": "[Unit]\n"}]}])
    assert changes(apply(agent)) == [("remove", "unit", "a.service")]
    assert visible(tree) == before


def test_own_enabled_outranks_another_units_also(agent, tree):
    ship(tree, {"a.service": service("WantedBy=x.target\nAlso=b.service"), "b.service": service()})
    apply(agent, units=[{"name": "a.service", "enabled": True}, {"name": "b.service", "enabled": False}])
    assert list(links(tree)) == ["x.target.wants/a.service"]


def test_a_byte_order_mark_does_not_hide_the_install_section(agent, tree):
    ship(tree, {"a.service": "\ufeff[Install]\nWantedBy=x.target\n"})
    apply(agent, units=[{"name": "a.service", "enabled": True}])
    assert list(links(tree)) == ["x.target.wants/a.service"]


# The unit to enable, the [Install] section of each unit, and the links with the unit that they point to.
INSTALLS = {
    "several-targets": ("a.service", {"a.service": "WantedBy=x.target y.target\nRequiredBy=z.service"},
                        dict.fromkeys(["x.target.wants/a.service", "y.target.wants/a.service",
                                       "z.service.requires/a.service"], "a.service")),
    "reset-and-continued": ("a.service",
                            {"a.service": "WantedBy=x.target\nWantedBy=\n# c\nWantedBy = \\\n y.target"},
                            {"y.target.wants/a.service": "a.service"}),
    "not-continued": ("a.service", {"a.service": "X-Drive=C:\\\\\nWantedBy=x.target\r"},
                      {"x.target.wants/a.service": "a.service"}),
    "other-section": ("a.service", {"a.service": "WantedBy=x.target\n[X-Other]\nWantedBy=y.target"},
                      {"x.target.wants/a.service": "a.service"}),
    "alias": ("a.service", {"a.service": "Alias=b.service"}, {"b.service": "a.service"}),
    "also-in-a-circle": ("a.service", {"a.service": "WantedBy=x.target\nAlso=a.socket",
                                       "a.socket": "WantedBy=sockets.target\nAlso=a.service"},
                         {"x.target.wants/a.service": "a.service",
                          "sockets.target.wants/a.socket": "a.socket"}),
    "instance": ("a@one.service", {"a@.service": "WantedBy=x.target"},
                 {"x.target.wants/a@one.service": "a@.service"}),
    "specifiers": ("a@one.service", {"a@.service": "WantedBy=%p-%i.target"},
                   {"a-one.target.wants/a@one.service": "a@.service"}),
    "instance-alias": ("a@one.service", {"a@.service": "Alias=b@.service"}, {"b@one.service": "a@.service"}),
    "default-instance": ("a@.service", {"a@.service": "WantedBy=x.target\nDefaultInstance=one"},
                         {"x.target.wants/a@one.service": "a@.service"}),
    "template-on-template": ("a@.service", {"a@.service": "WantedBy=b@.target"},
                             {"b@.target.wants/a@.service": "a@.service"}),
    "escaped-name": ("var-a\\x2db.mount", {"var-a\\x2db.mount": "WantedBy=local-fs.target"},
                     {"local-fs.target.wants/var-a\\x2db.mount": "var-a\\x2db.mount"}),
    "drop-in": ("a.service", {"a.service": "WantedBy=x.target", "a.service.d/10.conf": "WantedBy=y.target"},
                {"x.target.wants/a.service": "a.service", "y.target.wants/a.service": "a.service"}),
}


@pytest.fixture(params=INSTALLS)
def install(request, tree):
    name, sections, wanted = INSTALLS[request.param]
    ship(tree, {unit: f"[Install]\n{section}\n" for unit, section in sections.items()})
    return name, {link: f"/{SHIPPED}/{unit}" for link, unit in wanted.items()}


def test_enabling_makes_the_links_of_the_install_section(agent, tree, install):
    name, wanted = install
    apply(agent, units=[{"name": name, "enabled": True}])
    assert links(tree) == wanted


def test_disabling_removes_those_links_and_no_others(agent, tree, install):
    name, wanted = install
    other = {"x.target.wants/other.service": f"/{SHIPPED}/other.service"}
    add_links(tree, {**wanted, **other})
    apply(agent, units=[{"name": name, "enabled": False}])
    assert links(tree) == other
    apply(agent)
    assert links(tree) == {**wanted, **other}


def test_enabling_agrees_with_systemctl(agent, tree, tmp_path, install):
    need("systemctl")
    name, _ = install
    twin = shutil.copytree(tree, tmp_path / "twin")
    run("systemctl", "--root", twin, "enable", name)
    apply(agent, units=[{"name": name, "enabled": True}])
    assert links(tree) == links(twin) != {}


def test_disabling_an_instance_spares_its_siblings(agent, tree):
    ship(tree, {"a@.service": service()})
    add_links(tree, {f"x.target.wants/a@{name}.service": f"/{SHIPPED}/a@.service" for name in ("one", "two")})
    apply(agent, units=[{"name": "a@one.service", "enabled": False}])
    assert list(links(tree)) == ["x.target.wants/a@two.service"]
