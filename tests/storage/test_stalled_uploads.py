"""An upload whose sender has gone is shown as interrupted, and is deleted after a day."""

from bookables.services.scheduler import retention
from tests.support.sites import campus


def test_an_abandoned_upload_is_interrupted_can_resume_and_is_deleted_in_the_end(site):
    site.apply(campus(people=0))
    site.work()
    template = site.api("root", "POST", "/templates", name="Lab")[1]["id"]
    assert site.api("root", "POST", f"/templates/{template}/versions", size=100)[0] == 202
    pages, staged = site.pages("root"), site.settings.home / "uploads"

    def send(offset):
        address = f"/api/v1/templates/{template}/versions/1/image?offset={offset}"
        headers = {"Authorization": f"Bearer {site.token('root')}"}
        assert pages.client.put(address, data=bytes(20), headers=headers).status_code == 200

    def shown_after(seconds):
        site.advance(seconds)
        with site.app.app_context():
            retention.delete_old_rows()
        return pages.get(f"/templates/{template}").text

    send(0)
    assert "Interrupted" not in shown_after(110)
    stalled = shown_after(20)
    assert "The upload stopped at 20%" in stalled
    assert "Uploading" not in stalled + pages.get("/templates").text

    send(20)
    assert "Uploading" in shown_after(0)
    site.advance(23 * 3600)
    pages = site.pages("root")
    assert "The upload stopped at 40%" in shown_after(0)
    assert "No image yet" in shown_after(3601)
    assert list(staged.iterdir()) == []
