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
def _user_of_token(token: str) -> User | None:
    g.token_user = user = credentials.user_of_token(token) if token else None
    return user


@tokens.error_handler  # type: ignore[untyped-decorator]
def _abort_unauthorized(status: int) -> NoReturn:
    abort(status)


def api_blueprint(name: str, guard: Callable[[User], None] = lambda _: None) -> APIBlueprint:
    """Makes a blueprint whose routes all need a valid token.

    `name` gives the routes' tag and the start of their operation ids. `guard` is called with the
    token's user before each route, and raises to refuse them.
    """
    blueprint = APIBlueprint(f"api_{name}", __name__, tag=name.capitalize())

    @blueprint.before_request
    @blueprint.auth_required(tokens)
    def require_token() -> None:
        count_request(g.token_user)
        guard(g.token_user)

    return blueprint


def admins_only(route: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a route so that it refuses everyone but admins, before their input is read."""

    @wraps(route)
    def guarded(**arguments: Any) -> Any:
        permissions.require_admin(g.token_user)
        return route(**arguments)

    return guarded
