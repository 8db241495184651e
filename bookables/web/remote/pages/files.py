"""The page with a desktop's files. Its script uses the routes in `streams/files.py`."""

from flask import Blueprint

from bookables.services.remote import class_files
from bookables.web.remote.ssh_pages import render_ssh_page

blueprint = Blueprint("files", __name__)
blueprint.add_app_template_filter(class_files.detail_of, "transfer_detail")


@blueprint.get("/desktops/<id:desktop_id>/files")
def show(desktop_id: int) -> str:
    return render_ssh_page("remote/files.html", desktop_id)
