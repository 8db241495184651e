import io
import re

import pytest
from sqlalchemy import update

from bookables import clock
from bookables.db import db, writing
from bookables.models.people import User
from bookables.services.people.roster_columns import Choice, UnclearColumns, read_people
from tests.people.test_roster_import import ROOT, everyone, outcomes, send

MAIL = "mpla@campus.test"
NAME = "Mar Pla Soler"
EXPORTS = {
    "Moodle's upload": (
        f"username,firstname,lastname,email,group1\nmpla,Mar,Pla Soler,{MAIL},Lab",
        ("mpla", NAME, MAIL),
    ),
    "Moodle's participants": (
        f'Nombre,Apellido(s),"Número de ID","Dirección de correo"\nMar,"Pla Soler",7,{MAIL}',
        (MAIL, NAME, MAIL),
    ),
    "Canvas": (
        "Student,ID,SIS User ID,SIS Login ID,Section,Essay (5)\n,,,,,Manual Posting\n"
        '    Points Possible,,,,,20\n"Pla Soler, Mar",3,09,mpla,A,\n'
        f'"Student, Test",4,,{"c0" * 20},A,',
        ("mpla", NAME, ""),
    ),
    "Blackboard": (
        '"Last Name"\t"First Name"\t"Username"\t"Student ID"\n"Pla Soler"\t"Mar"\t"mpla"\t"9"\n'
        '"Roig_PreviewUser"\t"Pau"\t"proig_previewuser"\t""',
        ("mpla", NAME, ""),
    ),
    "Brightspace": (
        "OrgDefinedId,Username,Last Name,First Name,Email,End-of-Line Indicator\n"
        f"#9,#mpla,Pla Soler,Mar,{MAIL},#",
        ("mpla", NAME, MAIL),
    ),
    "Google Classroom": (
        f"Last Name,First Name,Email Address,Essay\nDate,,,4 Oct\nPoints,,,9\nPla Soler,Mar,{MAIL}",
        (MAIL, NAME, MAIL),
    ),
    "Google Workspace": (
        "First Name [Required],Last Name [Required],Email Address [Required],Status [READ ONLY],"
        f"Recovery Email\nMar,Pla Soler,{MAIL},Active,m@home.test\nA,B,b@campus.test,Suspended,",
        (MAIL, NAME, MAIL),
    ),
    "Entra ID": (
        "userPrincipalName,displayName,surname,mail,givenName,userType,accountEnabled\n"
        f"{MAIL},{NAME},Pla,,Mar,Member,True\nb@campus.test,B,,,,Member,False",
        (MAIL, NAME, MAIL),
    ),
    "Entra's template": (
        "version:v1.0\nName [displayName] Required,User name [userPrincipalName] Required\n"
        f"Example: A B,Example: a@campus.test\n{NAME},{MAIL}",
        (MAIL, NAME, MAIL),
    ),
    "Active Directory": (
        "#TYPE Selected.ADUser\nName,GivenName,Surname,SamAccountName,EmailAddress\n"
        f'"Pla Soler, Mar",Mar,Pla Soler,MPla,{MAIL}',
        ("mpla", NAME, MAIL),
    ),
    "Microsoft 365": (
        f"Block credential,Display name,User principal name\nFalse,{NAME},{MAIL}\n"
        "True,B,b@campus.test",
        (MAIL, NAME, MAIL),
    ),
    "a directory that names entries by their login": (
        f"uid,cn,sn,givenName,mail\nmpla,MPla,Pla Soler,Mar,{MAIL}",
        ("mpla", NAME, MAIL),
    ),
    "two surnames under a title": (
        "Correu del docent;pau@campus.test\n\nPrimer cognom;Segon cognom;Nom;Usuari\n"
        "Pla;Soler;Mar;mpla",
        ("mpla", NAME, ""),
    ),
    "two files joined": ("Login,Nom\nmpla,Mar\nLOGIN,Nom", ("mpla", "Mar", "")),
    "bare addresses": (f"{MAIL}\n", (MAIL, "", MAIL)),
    "headings that mislead": ("username,Student,Correo\nmpla,2027001,enviado", ("mpla", "", "")),
    "the site's own": (
        'username,name,surname,Rol\nmpla,"Pla Soler, Mar",Pla Soler,admin',
        ("mpla", "Pla Soler, Mar", ""),
    ),
}
TWO_LOGINS = f"SamAccountName,UserPrincipalName,DisplayName\nmpla,{MAIL},{NAME}"


def people(text, choice=None):
    return [(p.username, p.name, p.email) for p in read_people(text.encode(), choice).people]


@pytest.mark.parametrize("system", EXPORTS)
def test_an_export_gives_its_one_person(system):
    text, person = EXPORTS[system]
    assert people(text) == [person]
    listed = read_people(text.encode())
    assert [(p.role, p.groups, p.problem) for p in listed.people] == [("", None, None)]
    # A page sends back every meaning that it showed.
    assert people(text, Choice({str(c.number): c.meaning for c in listed.columns})) == [person]


def test_a_list_with_unknown_headings_or_none_is_asked_about():
    with pytest.raises(UnclearColumns, match="Which column holds the usernames"):
        people("Matricule;Statut\n71;Student")
    assert people("Matricule;Statut\n71;Student", Choice({"matricule": "username"})) == [
        ("71", "", "")
    ]
    choice = Choice({"1": "username", "2": "last_comma_first"}, no_header=True)
    assert people('a;"Roig, Pau, Jr."\nb;"Pla, Mar"', choice) == [
        *(("a", "Pau Roig Jr.", ""), ("b", "Mar Pla", ""))
    ]


def test_the_api_asks_which_login_is_the_username_and_takes_the_answer(site):
    site.apply({"users": [ROOT]})
    asked = send(site, TWO_LOGINS)
    assert asked.status_code == 422
    assert "1 (“SamAccountName”) and 2 (“UserPrincipalName”) could each" in asked.json["detail"]
    assert send(site, TWO_LOGINS, column="Login=username").status_code == 422
    report = send(site, TWO_LOGINS, column=["UserPrincipalName=email"]).json
    assert [column["meaning"] for column in report["columns"]] == ["username", "email", "name"]
    assert everyone(site)["mpla"]["email"] == MAIL


def test_the_page_imports_only_the_columns_that_it_has_previewed(site):
    site.apply({"users": [ROOT]})
    pages = site.pages("root")
    asked = pages.post("/admin/people/import", file=(io.BytesIO(TWO_LOGINS.encode()), "ad.csv"))
    assert "could each be the username" in asked.text
    path, chosen = asked.request.path, {"column-1": "username", "column-2": "ignore"}
    preview = pages.post(path, shown="", apply="1", **chosen)
    shown = re.search(r'name="shown" value="(.*?)"', preview.text)[1]
    chosen |= {"column-2": "email", "column-3": "name"}
    preview = pages.post(path, shown=shown, **chosen)
    assert "here is a new preview" in preview.text
    assert list(everyone(site)) == ["root"]

    shown = re.search(r'name="shown" value="(.*?)"', preview.text)[1]
    assert 'href="/admin/invitations">Invite them' in pages.post(path, shown=shown, **chosen).text
    assert [everyone(site)["mpla"][key] for key in ("name", "email")] == [NAME, MAIL]


def test_an_address_finds_the_account_that_has_it(site):
    twins = [{"username": name, "email": "twins@campus.test"} for name in ("t1", "t2")]
    boss = {"username": "boss", "role": "manager", "category": "art"}
    site.apply({"users": [ROOT, boss, {"username": "mar", "email": MAIL}, *twins]})
    data = f"Email,Display name\n{MAIL.upper()},Mar\ntwins@campus.test,T\nnew@campus.test,N"
    assert "mar" not in [
        line["username"] for line in send(site, data, "boss", dry_run=True).json["lines"]
    ]
    lines = send(site, data, drop_domain=True).json["lines"]
    assert [(line["username"], line["outcome"]) for line in lines] == [
        *(("mar", "changed"), ("twins", "error"), ("new", "new"))
    ]


def test_an_erased_account_is_never_changed(site):
    site.apply({"users": [ROOT, {"username": "gone", "email": MAIL}]})
    with site.app.app_context(), writing():
        db.session.execute(update(User).filter_by(username="gone").values(erased_at=clock.now()))
    assert outcomes(send(site, "username,name\ngone,Back")) == [
        ("error", "username: This account has been erased.")
    ]
    assert [line["username"] for line in send(site, MAIL).json["lines"]] == [MAIL]


def test_a_platform_s_roles_make_teachers_at_most_and_demote_nobody(site):
    known = [{"username": "t", "role": "teacher"}, {"username": "m", "role": "manager"}]
    site.apply({"users": [ROOT, *known]})
    data = 'Login,Roles\na,Student\nb,"Student, Instructor"\nc,TA\nd,Manager\nt,Student\nm,Teacher'
    assert outcomes(send(site, data))[3][0] == "error"
    assert {name: user["role"] for name, user in everyone(site).items()} == {
        **{"root": "admin", "t": "teacher", "m": "manager"},
        **{"a": "user", "b": "teacher", "c": "user"},
    }
