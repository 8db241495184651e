"""Share lists, by the names that people use."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import func, select

from bookables.core.sharing import EVERYONE, Role, Share, ShareKind
from bookables.core.text import text_problem
from bookables.db import db
from bookables.errors import Invalid, reject
from bookables.models.people import Category, Group, User
from bookables.models.shares import ShareList
from bookables.services import access, people


@dataclass(frozen=True)
class ShareNames:
    everyone: bool = False
    roles: Sequence[Role] = ()
    categories: Sequence[str] = ()
    groups: Sequence[str] = ()
    users: Sequence[str] = ()

    @property
    def words(self) -> list[str]:
        return [
            *(["Everyone"] if self.everyone else []),
            *(f"{role.capitalize()}s" for role in self.roles),
            *(f"Category {name}" for name in self.categories),
            *(f"Group {name}" for name in self.groups),
            *self.users,
        ]


def resolve(names: ShareNames) -> list[Share]:
    """Call inside `writing`: categories and groups are created as they are named."""
    for name in (*names.categories, *names.groups):
        reject({"share": text_problem(name, 80)})
    shares = [EVERYONE] if names.everyone else []
    shares += [Share(ShareKind.ROLE, role) for role in names.roles]
    shares += [Share(ShareKind.CATEGORY, people.named(Category, n).id) for n in names.categories]
    shares += [Share(ShareKind.GROUP, people.named(Group, n).id) for n in names.groups]
    for username in names.users:
        user = people.find_user(username)
        if user is None:
            raise Invalid({"share": f"There is no user named “{username}”."})
        shares.append(Share(ShareKind.USER, user.id))
    return shares


def names_of(shares: Iterable[Share]) -> ShareNames:
    targets: dict[ShareKind, list[object]] = {kind: [] for kind in ShareKind}
    for share in shares:
        targets[share.kind].append(share.target)

    def look_up(kind: ShareKind, table: type[Category | Group | User]) -> list[str]:
        if not targets[kind]:
            return []
        name = User.username if table is User else table.name
        return sorted(db.session.scalars(select(name).where(table.id.in_(targets[kind]))))

    return ShareNames(
        everyone=bool(targets[ShareKind.EVERYONE]),
        roles=[role for role in Role if role in targets[ShareKind.ROLE]],
        categories=look_up(ShareKind.CATEGORY, Category),
        groups=look_up(ShareKind.GROUP, Group),
        users=look_up(ShareKind.USER, User),
    )


def replace(share_list: ShareList, names: ShareNames) -> dict[str, list[object]]:
    """Returns the change, if there is one, for the event log."""
    before = names_of(share_list.shares).words
    share_list.replace(resolve(names))
    after = names_of(share_list.shares).words
    return {} if before == after else {"share": [before, after]}


def search(actor: User, text: str, each: int = 6) -> list[tuple[ShareKind, str, str]]:
    """The kind, name and detail of the first few categories, groups and users that match."""
    access.require_admin(actor)
    found = []
    for kind, table in ((ShareKind.CATEGORY, Category), (ShareKind.GROUP, Group)):
        query = select(table.name).where(table.name.icontains(text, autoescape=True))
        found += [(kind, n, "") for n in db.session.scalars(query.order_by(table.name).limit(each))]
    users = select(User.username, User.name).where(
        User.username.icontains(text, autoescape=True) | User.name.icontains(text, autoescape=True)
    )
    closest = users.order_by(func.length(User.username), User.username).limit(each)
    return found + [(ShareKind.USER, *row) for row in db.session.execute(closest)]
