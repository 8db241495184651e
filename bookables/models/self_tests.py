"""Self-tests of nodes, with the progress and the result of each card and profile."""

from enum import StrEnum
from typing import Any

from sqlalchemy import JSON, ForeignKey, String, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Id, Moment, text_enum
from bookables.models.hardware import Card, Node
from bookables.models.plans import Plan


class Outcome(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


class Stage(StrEnum):
    """The stages of a card's test, in order. CREATE to REMOVE repeat for each profile."""

    PREPARE = "prepare"
    CREATE = "create"
    ATTACH = "attach"
    BOOT = "boot"
    SEEN = "seen"
    STOP = "stop"
    REMOVE = "remove"
    RESTORE = "restore"


PROFILE_STAGES = tuple(Stage)[1:-1]


class SelfTest(Base):
    """One run over a node's cards, which are tested one after another."""

    __tablename__ = "self_tests"

    id: Mapped[Id]
    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"), index=True)
    started_at: Mapped[Moment]
    finished_at: Mapped[Moment | None]
    # Whether an admin has asked it to stop. It still cleans up the card that it is on.
    stopped: Mapped[bool] = mapped_column(default=False)
    # The problems that the node's own checks found, each as a subject, a text and a fix. This is
    # None until the checks have run.
    findings: Mapped[list[dict[str, str]] | None] = mapped_column(JSON(none_as_null=True))

    node: Mapped[Node] = relationship()
    cards: Mapped[list["CardTest"]] = relationship(back_populates="test", order_by="CardTest.id")


class CardTest(Base):
    """One card's part of a self-test."""

    __tablename__ = "card_tests"

    id: Mapped[Id]
    test_id: Mapped[int] = mapped_column(ForeignKey("self_tests.id"), index=True)
    card_id: Mapped[int] = mapped_column(ForeignKey("cards.id"), index=True)
    outcome: Mapped[Outcome] = mapped_column(text_enum(Outcome), default=Outcome.WAITING)
    # Why the card was skipped, or what failed apart from its profiles.
    reason: Mapped[str | None] = mapped_column(Text)
    # The stage that is under way, and since when.
    stage: Mapped[Stage | None] = mapped_column(text_enum(Stage))
    stage_began_at: Mapped[Moment | None]
    # The plan that blocks the card, and the end that the test gave it. If the plan is gone or ends
    # at another time, an admin has changed it.
    plan_id: Mapped[int | None] = mapped_column(
        ForeignKey("plans.id", ondelete="SET NULL"), index=True
    )
    blocked_until: Mapped[Moment | None]
    # The UUID of the tiny guest's domain. It is stored before the node is asked to define it.
    guest_uuid: Mapped[str | None] = mapped_column(String(36))
    # The card's modes before the test, if it has any to restore.
    settings: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))

    test: Mapped[SelfTest] = relationship(back_populates="cards")
    card: Mapped[Card] = relationship()
    plan: Mapped[Plan | None] = relationship()
    profiles: Mapped[list["ProfileTest"]] = relationship(
        back_populates="card_test", order_by="ProfileTest.id"
    )


class ProfileTest(Base):
    """One profile's way through the stages on one card."""

    __tablename__ = "profile_tests"

    id: Mapped[Id]
    card_test_id: Mapped[int] = mapped_column(ForeignKey("card_tests.id"), index=True)
    profile: Mapped[str] = mapped_column(String(120))
    slot: Mapped[int | None]
    # The id of its device. It is stored before the node is asked to create the device.
    device_uuid: Mapped[str] = mapped_column(String(36), unique=True)
    outcome: Mapped[Outcome] = mapped_column(text_enum(Outcome), default=Outcome.WAITING)
    # The first stage that failed.
    failed_stage: Mapped[Stage | None] = mapped_column(text_enum(Stage))
    # Why it failed or was skipped.
    reason: Mapped[str | None] = mapped_column(Text)
    # How long each stage that succeeded took.
    seconds: Mapped[dict[str, float]] = mapped_column(JSON, default=dict)
    # The device's PCI vendor and product ids, as the guest reported them.
    seen_as: Mapped[str | None] = mapped_column(String(32))
    # Whether the node failed to remove the device.
    left_behind: Mapped[bool] = mapped_column(default=False)
    finished_at: Mapped[Moment | None]

    card_test: Mapped[CardTest] = relationship(back_populates="profiles")
