"""The form field for a share list. It searches, so it works with any number of people."""

from flask import Blueprint, render_template, request
from wtforms import Field

from bookables.core.sharing import Role, ShareKind
from bookables.services import shares
from bookables.services.shares import ShareNames
from bookables.web.security import actor

blueprint = Blueprint("share_picker", __name__)


class ShareField(Field):
    """Posts a `kind:name` value for each share."""

    data: ShareNames

    def process_data(self, value: ShareNames | None) -> None:
        self.data = value or ShareNames()

    def process_formdata(self, valuelist: list[str]) -> None:
        named: dict[str, list[str]] = {kind: [] for kind in ShareKind}
        for value in dict.fromkeys(valuelist):
            kind, _, name = value.partition(":")
            named.setdefault(kind, []).append(name)
        self.data = ShareNames(
            everyone=bool(named[ShareKind.EVERYONE]),
            roles=[role for role in Role if role in named[ShareKind.ROLE]],
            categories=named[ShareKind.CATEGORY],
            groups=named[ShareKind.GROUP],
            users=named[ShareKind.USER],
        )

    @property
    def roles(self) -> list[Role]:
        return list(Role)


@blueprint.get("/shares/search")
def search() -> str:
    text = request.args.get("share_search", "").strip()
    found = shares.search(actor(), text) if text else []
    return render_template("parts/share_matches.html", matches=found, text=text)
