import pytest
from sqlalchemy import select

from bookables.models.hardware import Card, Node
from bookables.models.notices_and_events import Event
from bookables.models.people import User
from bookables.services.admin.sitefile.apply import apply_site
from bookables.services.admin.sitefile.schema import BadSiteFile, read_site_file
from tests.support.sites import campus, rule

GOOD = """
timezone = "Europe/Madrid"

[[nodes]]
name = "sim-1"
uri = "simulated"
memory_gib = 512
simulated_cards = [{ model = "NVIDIA A40", count = 2, profiles = ["A40-4Q", "A40-48Q"] }]

[[users]]
username = "u1"
role = "user"
category = "ingeniería"
groups = ["cad"]

[[rules]]
name = "students"
rule = "default"
priority = 300
forbid_time = 180
max_time = 120
max_items = 10
start_now = true
share = { roles = ["user"] }

[[desktops]]
name = "d1"
owner = "u1"
profile = "A40-4Q"
memory_mib = 256
"""


@pytest.fixture
def apply(site, tmp_path):
    def apply(text, encoding="utf-8", **options):
        (tmp_path / "site.toml").write_bytes(text.encode(encoding))
        with site.app.app_context():
            return apply_site(read_site_file(tmp_path / "site.toml"), **options)

    return apply


def test_applying_twice_changes_nothing(site, apply):
    assert len(apply(GOOD).changed) == 5
    events = site.rows(select(Event.id))

    assert apply(GOOD).changed == []
    assert site.rows(select(Event.id)) == events


def test_a_dry_run_lists_the_changes_and_saves_none(site, apply):
    assert "desktop d1" in apply(GOOD, dry_run=True).changed
    assert site.rows(select(User.id)) == site.rows(select(Node.id)) == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(apply, encoding):
    apply(GOOD)
    assert apply(GOOD.replace("\n", "\r\n"), encoding).changed == []
    pasted = GOOD.replace('role = "user"', 'role\xa0= " User"')
    assert apply(pasted, encoding).changed == []


def test_an_encoding_other_than_unicode_is_refused_with_its_line(apply):
    with pytest.raises(BadSiteFile, match=r"Line 13: The text is not valid utf-8\. Save it as"):
        apply(GOOD, "cp1252")


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ('"Europe/Madrid"', '"Madrid"', "key 'timezone': “Madrid” is not a time zone"),
        ('role = "user"', 'role = "boss"', "[[users]] entry 1 ('u1'), key 'role': Choose one of"),
        ("max_items", "max_item", "key 'max_item': There is no such key. Did you mean 'max_items'"),
        (
            "priority = 300",
            'priority = "300"',
            "('students'), key 'priority': This must be a whole",
        ),
        ("priority = 300", "priority = true", "key 'priority': This must be a whole number"),
        ("start_now = true", "start_now = 1", "key 'start_now': This must be true or false"),
        ("forbid_time = 180", "forbid_time = 120", "key 'forbid_time': Forbid time must be longer"),
        ('roles = ["user"]', 'users = ["u9"]', "key 'share': There is no user named “u9”"),
        ('owner = "u1"', 'owner = "u9"', "[[desktops]] entry 1 ('d1'), key 'owner': No user 'u9'"),
        ('profile = "A40-4Q"', 'profile = "A40-8Q"', "key 'profile': No node has 'A40-8Q'"),
        ('"A40-48Q"', '"T4-1Q"', "('sim-1'), key 'simulated_cards[1].profiles': No 'T4-1Q'"),
        ('uri = "simulated"', "", "[[nodes]] entry 1 ('sim-1'), key 'uri': This key is required"),
        ("[[desktops]]", "[desktops]", "key 'desktops': This must be a list of tables"),
        ("[[rules]]", '[[users]]\nusername = "U1"\n[[rules]]', "('U1'), key 'username': Entry 1"),
        ('name = "d1"', 'name = "d\\u0000"', "key 'name': Line breaks and control characters"),
        ('name = "d1"', "name = d1", "not valid TOML: Invalid value (at line 27"),
    ],
)
def test_a_bad_file_names_the_entry_and_key_and_changes_nothing(site, apply, good, bad, message):
    with pytest.raises(BadSiteFile) as error:
        apply(GOOD.replace(good, bad))

    assert message in str(error.value)
    assert site.rows(select(User.id)) == site.rows(select(Node.id)) == []


def test_an_entry_that_the_site_s_state_forbids_is_named_too(site):
    site.apply(campus())
    site.api("root", "POST", "/templates", name="Empty")
    desktop = {"name": "d4", "owner": "u1", "profile": "A40-48Q", "template": "Empty"}
    with pytest.raises(BadSiteFile, match=r"entry 1 \('d4'\): The template Empty has no image"):
        site.apply({"desktops": [desktop]})


def test_what_a_later_file_leaves_out_is_kept(site):
    site.apply(campus(cards=2))
    site.apply(campus(cards=1, people=1, rules=[rule(priority=2)]))

    assert site.rows(select(Card.present)) == [True, True]
    assert site.ask(3, "10:00", "18:00")[0] == 201


def test_a_desktop_is_resized_on_its_host(site):
    document = campus()
    site.apply(document)
    site.work()
    document["desktops"][0]["memory_mib"] = 512

    site.apply(document)
    site.work()

    assert site.domain(1).memory_mib == 512


def test_an_unreachable_node_is_recorded_and_its_capacity_is_unknown(site, tmp_path):
    uri = f"qemu+unix:///system?socket={tmp_path}/nothing"
    report = site.apply(campus(nodes=[{"name": "node-1", "uri": uri, "profiles": ["A40-48Q"]}]))

    assert "node-1 is not answering" in report.warnings[0]
    assert site.refusal(1, "10:00", "11:00")["code"] == "capacity_unknown"
