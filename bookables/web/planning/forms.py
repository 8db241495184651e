"""The form for a pinned plan or a maintenance block."""

from collections.abc import Sequence

from wtforms import DateField, SelectChoice, SelectField
from wtforms.validators import Optional

from bookables.core.i18n import _, lazy_gettext
from bookables.core.spans import Span
from bookables.models.hardware import Card
from bookables.models.plans import Plan
from bookables.services.planning.plans import PlanDraft
from bookables.web.base.forms import TextField
from bookables.web.bookings.forms import SpanForm

# The profile field has this value when the plan blocks its cards for maintenance.
MAINTENANCE = "-"


class PlanForm(SpanForm):
    cards = SelectField(lazy_gettext("Card"))
    profile = SelectField(
        lazy_gettext("Carries"), description=lazy_gettext("A blocked card takes no booking.")
    )
    weekly_until = DateField(
        lazy_gettext("Repeat weekly until"),
        [Optional()],
        description=lazy_gettext("Leave it empty for a single plan."),
    )
    note = TextField(lazy_gettext("Note"))

    def set_choices(self, cards: Sequence[Card], plan: Plan | None) -> None:
        """Fills in the cards and profiles to choose from.

        A new plan can be for a whole node. An existing plan always shows its own card and profile,
        even if the card has been removed or the profile disabled.
        """
        if plan and plan.card not in cards:
            cards = [*cards, plan.card]
        self.targets = {str(card.id): [card.id] for card in cards}
        options = [
            SelectChoice(str(c.id), _("%(card)s on %(node)s", card=c.label, node=c.node.name))
            for c in cards
        ]
        for node in dict.fromkeys(card.node for card in cards if plan is None):
            self.targets[f"node-{node.id}"] = [card.id for card in cards if card.node is node]
            label = _("Every card of %(node)s", node=node.name)
            options.append(SelectChoice(f"node-{node.id}", label))
        self.cards.choices = options
        enabled = dict.fromkeys(p.profile for card in cards for p in card.profiles if p.enabled)
        if plan and plan.profile:
            enabled[plan.profile] = None
        blocked = SelectChoice(MAINTENANCE, _("Nothing: blocked for maintenance"))
        self.profile.choices = [*map(SelectChoice, enabled), blocked]

    def draft(self, current: Span | None) -> PlanDraft:
        return PlanDraft(
            card_ids=self.targets[self.cards.data],
            profile=None if self.profile.data == MAINTENANCE else self.profile.data,
            span=self.span(current),
            note=self.note.data or "",
            weekly_until=self.weekly_until.data,
        )
