"""Lays out a self-test's results for the command, the node's page and the API."""

from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import func, select

from bookables.core.i18n import N_, _
from bookables.db import fetch_rows
from bookables.models.hardware import Card, Node
from bookables.models.self_tests import (
    PROFILE_STAGES,
    CardTest,
    Outcome,
    ProfileTest,
    SelfTest,
    Stage,
)
from bookables.services.resources import self_test_failures, self_tests
from hypervisor.model import SIMULATED_URI

_ACTIVITIES = {
    Stage.PREPARE: N_("preparing"),
    Stage.CREATE: N_("creating"),
    Stage.ATTACH: N_("attaching"),
    Stage.BOOT: N_("booting"),
    Stage.SEEN: N_("asking the guest"),
    Stage.STOP: N_("stopping"),
    Stage.REMOVE: N_("removing"),
    Stage.RESTORE: N_("restoring"),
}


@dataclass(frozen=True)
class Row:
    """The result of one profile, or of a card as a whole if `profile` is None."""

    card: Card
    outcome: Outcome
    profile: str | None = None
    slot: int | None = None
    # The stage that is under way, or the one that failed.
    stage: Stage | None = None
    reason: str | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    seen_as: str | None = None

    @property
    def failure(self) -> str | None:
        """The English name of the failure, if the row is one."""
        if self.outcome is not Outcome.FAILED:
            return None
        return self_test_failures.name_of(self.reason or "", self.stage)

    @property
    def title(self) -> str | None:
        if self.slot is None:
            return self.profile
        return _("%(profile)s at slot %(slot)s", profile=self.profile, slot=self.slot)

    @property
    def activity(self) -> str | None:
        """What is being done, in English, if the row is under way."""
        return _ACTIVITIES[self.stage] if self.outcome is Outcome.RUNNING and self.stage else None

    def failed_at(self, stage: Stage) -> bool:
        return self.outcome is Outcome.FAILED and self.stage is stage


@dataclass(frozen=True)
class Report:
    """One self-test, with its results so far."""

    test: SelfTest
    outcome: Outcome
    rows: list[Row]
    findings: list[dict[str, str]]


@dataclass(frozen=True)
class Pass:
    """When a profile last passed on a card."""

    card_id: int
    profile: str
    at: datetime


@dataclass(frozen=True)
class Overview:
    """All that a node's page and the API show of its self-tests."""

    latest: Report | None
    # This is empty while a test is running.
    candidates: list[self_tests.Candidate]
    passes: list[Pass]
    caveat: str | None

    stages = PROFILE_STAGES
    warning = self_tests.WARNING

    @property
    def is_running(self) -> bool:
        return self.latest is not None and self.latest.outcome is Outcome.RUNNING


def overview(node: Node) -> Overview:
    test = self_tests.latest(node)
    report = Report(test, outcome_of(test), rows_of(test), test.findings or []) if test else None
    candidates = [] if test and test.finished_at is None else self_tests.candidates(node)
    return Overview(report, candidates, _last_passes(node), caveat(node))


def rows_of(test: SelfTest) -> list[Row]:
    return [row for run in test.cards for row in _rows_of_card(run)]


def outcome_of(test: SelfTest) -> Outcome:
    """A test has passed if it ran to its end, and some profile passed and nothing failed."""
    outcomes = {run.outcome for run in test.cards}
    if test.finished_at is None:
        return Outcome.RUNNING
    if Outcome.FAILED in outcomes:
        return Outcome.FAILED
    return Outcome.PASSED if Outcome.PASSED in outcomes and not test.stopped else Outcome.SKIPPED


def caveat(node: Node) -> str | None:
    """Returns what a pass does not prove on this node, if the node is not real."""
    if node.uri == SIMULATED_URI:
        return _("The node is simulated, so no guest ran and none was asked what it sees.")
    return _("The cards are simulated, so no GPU was tested.") if node.simulated_cards else None


def _last_passes(node: Node) -> list[Pass]:
    query = (
        select(CardTest.card_id, ProfileTest.profile, func.max(ProfileTest.finished_at))
        .join(CardTest.profiles)
        .join(CardTest.test)
        .where(SelfTest.node_id == node.id, ProfileTest.outcome == Outcome.PASSED)
        .group_by(CardTest.card_id, ProfileTest.profile)
        .order_by(CardTest.card_id, ProfileTest.profile)
    )
    return [Pass(card_id, name, moment) for card_id, name, moment in fetch_rows(query) if moment]


def _rows_of_card(run: CardTest) -> list[Row]:
    if run.outcome is Outcome.SKIPPED and run.reason:
        return [Row(run.card, run.outcome, reason=run.reason)]
    rows = [
        Row(
            run.card,
            each.outcome,
            each.profile,
            each.slot,
            run.stage if each.outcome is Outcome.RUNNING else each.failed_stage,
            each.reason,
            each.seconds,
            each.seen_as,
        )
        for each in run.profiles
    ]
    if run.stage is Stage.PREPARE:
        rows.insert(0, Row(run.card, Outcome.RUNNING, stage=run.stage))
    elif run.stage is Stage.RESTORE:
        rows.append(Row(run.card, Outcome.RUNNING, stage=run.stage))
    elif run.reason:
        rows.append(Row(run.card, run.outcome, reason=run.reason))
    return rows
