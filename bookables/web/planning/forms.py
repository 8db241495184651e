"""The form for a pinned plan or a maintenance block."""

from collections.abc import Sequence

from wtforms import DateField, SelectChoice, SelectField
from wtforms.validators import Optional

from bookables.core.spans import Span
from bookables.models.hardware import Card
from bookables.services.planning.plans import PlanDraft
from bookables.web.base.forms import TextField
from bookables.web.bookings.forms import SpanForm

# The profile field has this value when the plan blocks its cards for maintenance.
MAINTENANCE = "-"


class PlanForm(SpanForm):
    cards = SelectField("Card")
    profile = SelectField("Carries", description="A blocked card takes no booking.")
    weekly_until = DateField(
        "Repeat weekly until", [Optional()], description="Leave it empty for a single plan."
    )
    note = TextField("Note")

    def set_choices(self, cards: Sequence[Card], *, whole_nodes: bool) -> None:
        """Fills in the cards and profiles to choose from.

        `whole_nodes` adds a choice for each node.
        """
        self.targets = {str(card.id): [card.id] for card in cards}
        options = [SelectChoice(str(c.id), f"{c.label} on {c.node.name}") for c in cards]
        for node in dict.fromkeys(card.node for card in cards if whole_nodes):
            self.targets[f"node-{node.id}"] = [card.id for card in cards if card.node is node]
            options.append(SelectChoice(f"node-{node.id}", f"Every card of {node.name}"))
        self.cards.choices = options
        enabled = dict.fromkeys(p.profile for card in cards for p in card.profiles if p.enabled)
        blocked = SelectChoice(MAINTENANCE, "Nothing: blocked for maintenance")
        self.profile.choices = [*map(SelectChoice, enabled), blocked]

    def draft(self, current: Span | None) -> PlanDraft:
        return PlanDraft(
            card_ids=self.targets[self.cards.data],
            profile=None if self.profile.data == MAINTENANCE else self.profile.data,
            span=self.span(current),
            note=self.note.data or "",
            weekly_until=self.weekly_until.data,
        )
