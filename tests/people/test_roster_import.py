import io
import subprocess

import pytest

from tests.support.live import BOOKABLES

ROOT = {"username": "root", "role": "admin"}


def send(site, data, username="root", **options):
    data = data.encode() if isinstance(data, str) else data
    headers = {"Authorization": f"Bearer {site.token(username)}"}
    client = site.app.test_client()
    return client.post("/api/v1/users/import", data=data, query_string=options, headers=headers)


def outcomes(response):
    return [(line["outcome"], line["detail"]) for line in response.json["lines"]]


def everyone(site):
    keys = ("name", "email", "role", "category", "groups")
    users = site.api("root", "GET", "/users")[1]["items"]
    return {user["username"]: {key: user[key] for key in keys} for user in users}


def class_list():
    rows = [f"s{n};Student {n};s{n}@campus.test;User;Design;CAD 101" for n in range(1, 31)]
    rows[4] = "s5;Núñez, José;s5@campus.test;user;design;cad 101, Year 2"
    rows.insert(10, "S3;Someone Else;;user;;")
    rows.append("s31;Student 31;;wizard;;")
    return "\r\n".join(["\ufeffusername;name;email;role;category;groups", *rows, ""]).encode()


@pytest.mark.both_databases
class TestOnEachDatabase:
    def test_a_class_list_is_previewed_imported_and_exported(self, site):
        site.apply({"users": [ROOT]})
        pages = site.pages("root")
        preview = pages.post("/admin/people/import", file=(io.BytesIO(class_list()), "class.csv"))
        assert "30 new, 0 changed, 0 unchanged, 2 with errors." in preview.text
        assert "Line 12: username: “s3” is on line 4 too." in preview.text
        assert "Line 33: role: “wizard” is not one of" in preview.text
        assert list(everyone(site)) == ["root"]

        assert "Imported the roster: 30 new" in pages.post(preview.request.path).text
        imported = everyone(site)
        assert len(imported) == 31
        assert imported["s5"] == {
            "name": "Núñez, José",
            "email": "s5@campus.test",
            "role": "user",
            "category": "Design",
            "groups": ["CAD 101", "Year 2"],
        }
        events = pages.get("/admin/events?format=csv").text
        again = send(site, class_list()).json["counts"]
        assert again == {"new": 0, "changed": 0, "unchanged": 30, "error": 2}
        export = pages.get("/admin/people?format=csv").data
        assert set(outcomes(send(site, export, replace_groups=True))) == {("unchanged", "")}
        assert everyone(site) == imported
        assert pages.get("/admin/events?format=csv").text == events


def test_an_export_with_awkward_names_restores_them(site):
    awkward = {"name": '=HYPERLINK("x")', "groups": ["+1", 'Art, "fine"; old', "b|c"]}
    site.apply({"users": [ROOT, {"username": "u1", "category": "-a", **awkward}]})
    before, export = everyone(site), site.pages("root").get("/admin/people?format=csv").data
    site.apply({"users": [{"username": "u1", "name": "Other", "category": "x", "groups": []}]})
    assert send(site, export).json["counts"]["changed"] == 1
    assert everyone(site) == before


def test_empty_cells_change_nothing_and_groups_are_replaced_only_on_request(site):
    site.apply({"users": [ROOT, {"username": "u1", "name": "One", "groups": ["old"]}]})
    data = "username,name,role,groups\nu1,,teacher,new"
    assert outcomes(send(site, data)) == [("changed", "role user → teacher; groups old → new, old")]
    send(site, data, replace_groups=True)
    assert [everyone(site)["u1"][key] for key in ("name", "groups")] == ["One", ["new"]]


def test_a_roster_gives_a_manager_no_more_power(site):
    boss = {"username": "boss", "role": "manager", "category": "art"}
    site.apply({"users": [ROOT, boss, {"username": "u1", "category": "law", "groups": ["vip"]}]})
    data = "username,role,category,groups\na\nb,admin\nc,,law\nd,,,vip\nu1\nroot,user\nboss,manager"
    found = [outcome for outcome, _ in outcomes(send(site, data, "boss"))]
    assert found == ["new", *["error"] * 5, "unchanged"]
    assert {name: user["category"] for name, user in everyone(site).items()} == {
        **{"root": "default", "boss": "art", "u1": "law", "a": "art"}
    }
    assert send(site, data, "boss", campus=True).status_code == 403


def test_a_large_file_is_taken_and_one_over_the_limit_is_not(site):
    site.apply({"users": [ROOT]})
    assert send(site, "username\nu1" + "\n" * 1_100_000).json["counts"]["new"] == 1
    for size in (10_000_001, 12_000_000):
        assert send(site, bytes(size)).json["detail"] == "The file is larger than 10 MB."


@pytest.mark.slow
def test_the_command_prints_a_line_per_row_and_spares_the_last_admin(live, tmp_path):
    live.apply({"users": [ROOT]})
    live.give_password("root")
    (tmp_path / "list.csv").write_text("username,role\nu1,teacher\nroot,user\n")

    def run(*options):
        command = [*BOOKABLES, "users", "import", tmp_path / "list.csv", *options]
        return subprocess.run(command, env=live.environment, capture_output=True, text=True)

    dry, real = run("--dry-run"), run()
    assert dry.stdout == real.stdout
    assert real.stdout.splitlines()[0] == "Line 2: u1: new (role teacher; category default)"
    assert real.returncode == 1
    assert "Line 3: role: This is the last admin" in real.stderr
    assert live.token("u1")
