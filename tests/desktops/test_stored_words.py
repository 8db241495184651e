"""What a desktop's pages store is in English, and each reader sees it in their own language."""

from tests.support.disks import finished, ok, operation, points
from tests.support.sites import campus

SPANISH = {"Accept-Language": "es"}


def disks_page(site):
    return site.pages("u1").get("/desktops/1/disks", headers=SPANISH).text


def test_an_automatic_restore_point_is_translated_and_a_persons_own_is_not(site):
    site.apply(campus(people=1))
    site.run_until("08:00:10")
    ok(site.api("u1", "POST", "/desktops/d1/restore-points", name="Save"))
    finished(site)
    site.pages("u1").post("/desktops/1/reset", headers=SPANISH)
    site.work()

    assert [point["name"] for point in points(site)] == ["Save", "Before a reset"]
    page = disks_page(site)
    assert ">Save<" in page and ">Antes de restablecer<" in page


def test_an_operation_that_a_spanish_page_ends_is_stored_in_english(site):
    site.apply(campus(people=1))
    site.run_until("08:00:10")
    ok(site.api("u1", "POST", "/desktops/d1/restore-points", name="Draft"))
    site.pages("u1").post("/desktops/1/reset", headers=SPANISH)
    site.work()

    stored = "Saving the restore point “Draft” did not finish. The desktop was reset. The desktop"
    assert operation(site)["error"].startswith(stored)
    shown = "Guardando el punto de restauración «Draft». Se restableció el escritorio. El escrit"
    assert shown in disks_page(site)
