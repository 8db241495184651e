"""Judges one request on several resources, for the launch dialog and for a refusal's advice."""

from dataclasses import replace
from functools import cached_property

from bookables.core.admission import Situation
from bookables.core.spans import Span
from bookables.models.hardware import Resource
from bookables.services.capacity import snapshot
from bookables.services.capacity.seat_request import Request
from bookables.services.capacity.usable_cards import UsableCards


class ResourceSituations:
    """Gives the situation that a request would meet if it asked for another resource.

    The cards and bookings in the window are loaded once for each rule that applies.
    """

    def __init__(self, request: Request, window: Span, loaded: Situation | None = None) -> None:
        """`loaded` is the request's own situation in the window, if the caller has it already."""
        self._request, self._window = request, window
        self._by_rule = {loaded.rule.id: loaded} if loaded else {}

    def on(self, resource: Resource) -> Situation:
        """Raises `Refused` if the desktops cannot be booked on this resource at any time."""
        request = self._request
        rule = snapshot.rule_of(request.desktops[0], request.organiser, resource)
        if rule.id not in self._by_rule:
            self._by_rule[rule.id] = snapshot.load_situation(
                request.desktops, self._window, request.changing, request.organiser, resource
            )
        demands = (self.access.demand_of(each, resource.profile) for each in request.desktops)
        return replace(self._by_rule[rule.id], demands=tuple(demands))

    @cached_property
    def access(self) -> UsableCards:
        """Says which cards the desktops can use. Every rule's situation has the same cards."""
        return UsableCards(next(iter(self._by_rule.values())).ledger.cards)
