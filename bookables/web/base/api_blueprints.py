"""Makes the API's blueprints, and checks the token and the rights of whoever calls them."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn

from apiflask import APIBlueprint, HTTPTokenAuth
from flask import abort, g

from bookables.models.people import User
from bookables.services.base import permissions
from bookables.services.people import credentials
from bookables.web.base.rate_limit import count_request

tokens = HTTPTokenAuth()


@tokens.verify_token  # type: ignore[untyped-decorator]
def _verify(token: str) -> User | None:
    g.token_user = user = credentials.user_of_token(token) if token else None
    return user


@tokens.error_handler  # type: ignore[untyped-decorator]
def _refuse(status: int) -> NoReturn:
    abort(status)


def api_blueprint(name: str, guard: Callable[[User], None] = lambda _: None) -> APIBlueprint:
    """A blueprint whose every route needs a token, and an actor whom `guard` lets pass."""
    blueprint = APIBlueprint(f"api_{name}", __name__, tag=name.capitalize())

    @blueprint.before_request
    @blueprint.auth_required(tokens)
    def require_token() -> None:
        count_request(g.token_user)
        guard(g.token_user)

    return blueprint


def admins_only(route: Callable[..., Any]) -> Callable[..., Any]:
    """Turns others away before their input is read."""

    @wraps(route)
    def guarded(**arguments: Any) -> Any:
        permissions.require_admin(g.token_user)
        return route(**arguments)

    return guarded
