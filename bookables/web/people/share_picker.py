"""The form field for a share list. It searches, so it works with any number of people."""

from collections.abc import Mapping
from typing import Any

from flask import request
from wtforms import Field

from bookables.core.i18n import _
from bookables.core.sharing import Role, ShareKind
from bookables.models.shares import ShareList
from bookables.services.people import share_lists
from bookables.services.people.share_lists import ShareNames
from bookables.web.base.formatting import zone, zone_of_shown_time
from bookables.web.base.tables import read_time


class ShareField(Field):
    """A share list. It posts `kind:name` for each share, and `until:kind:name` for its end."""

    data: ShareNames
    roles = tuple(Role)

    def label_of(self, kind: str, name: str) -> str:
        return share_lists.share_label(ShareKind(kind), name)

    def process_data(self, value: ShareNames | None) -> None:
        self.data = value or ShareNames()

    def process_formdata(self, valuelist: list[Any]) -> None:
        named: dict[str, list[str]] = {kind: [] for kind in ShareKind}
        expires, problem = {}, None
        for value in dict.fromkeys(valuelist):
            kind, _colon, name = value.partition(":")
            named.setdefault(kind, []).append(name)
            try:
                if until := request.form.get(f"until:{value}"):
                    expires[value] = read_time(until)
            except ValueError as error:
                problem = _(
                    "The end of “%(share)s”: %(problem)s", share=name or kind, problem=error
                )
        self.data = ShareNames(
            everyone=bool(named[ShareKind.EVERYONE]),
            roles=[role for role in Role if role in named[ShareKind.ROLE]],
            categories=named[ShareKind.CATEGORY],
            groups=named[ShareKind.GROUP],
            users=named[ShareKind.USER],
            expires=expires,
        )
        if problem:
            raise ValueError(problem)


def share_words(names: ShareNames) -> list[str]:
    """Describes a share list, with any expiry in the signed-in person's time zone."""
    return names.words(zone_of_shown_time() if names.expires else zone()) or [_("Nobody")]


def shared_with(lists: Mapping[int, ShareList]) -> dict[int, list[str]]:
    """Describes many share lists for a table, with no more queries than one list takes."""
    name_of = share_lists.name_lookup([share for each in lists.values() for share in each.shares])
    return {
        key: share_words(share_lists.names_of(each.shares, name_of)) for key, each in lists.items()
    }
