"""Joining a node to a fleet: the join token, the agent's credential, and its heartbeats."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import delete, select

from bookables import clock
from bookables.core import max_lengths
from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.core.spans import MINUTE
from bookables.core.text import number_problem, text_problem
from bookables.db import db, writing
from bookables.errors import Conflict, Forbidden, Invalid, raise_if_invalid
from bookables.models.fleets import Fleet, FleetKind, JoinToken
from bookables.models.hardware import Agent, SimulatedCard
from bookables.models.people import User
from bookables.services.base import events, task_schedule
from bookables.services.hardware.catalog import find_node, new_node
from bookables.services.people.credentials import digest
from bookables.services.resources import fleets, resources
from hypervisor.reports import Report

TOKEN_MINUTES = 60
LONGEST_TOKEN_MINUTES = 7 * 24 * 60
HEARTBEAT_SECONDS = 20
LONGEST_HEARTBEAT_SECONDS = 300


@dataclass(frozen=True)
class NewJoinToken:
    token: str
    expires_at: datetime


@dataclass(frozen=True)
class AgentCredential:
    id: int
    credential: str


def create_token(actor: User, fleet_id: int, minutes: int = TOKEN_MINUTES) -> NewJoinToken:
    """Creates a join token that one node can use once. Only its digest is stored."""
    with writing():
        fleet = fleets.get_fleet(actor, fleet_id)
        _require_joinable(fleet)
        raise_if_invalid({"minutes": number_problem(minutes, 1, LONGEST_TOKEN_MINUTES)})
        new_token = NewJoinToken(f"bkj_{secrets.token_urlsafe(32)}", clock.now() + minutes * MINUTE)
        long_expired = JoinToken.expires_at < clock.now() - LONGEST_TOKEN_MINUTES * MINUTE
        db.session.execute(delete(JoinToken).where(long_expired))
        db.session.add(
            JoinToken(fleet=fleet, digest=digest(new_token.token), expires_at=new_token.expires_at)
        )
        events.log(actor, Message("hardware_event.join_token_made", fleet=fleet.name))
        return new_token


def find_token(secret: str) -> JoinToken | None:
    return db.session.scalar(select(JoinToken).filter_by(digest=digest(secret)))


def agent_of(credential: str) -> Agent | None:
    return db.session.scalar(select(Agent).filter_by(digest=digest(credential)))


def report_from(sent: dict[str, Any]) -> Report:
    """Builds a report from what an agent sent. Each of an agent's entries is a single card."""
    cards = sent["gpus"] and [card | {"cards": 1} for card in sent["gpus"]]
    return Report.from_json(sent | {"gpus": cards})


def join(
    secret: str, name: str, fleet: str, address: str, report: Report, source: str
) -> AgentCredential:
    """Exchanges a join token for an agent's credential. If it refuses, the token stays unused.

    `address` is the libvirt URI that the node proposes for itself. `source` is the network address
    from which the request came.
    """
    with writing():
        token = find_token(secret)
        if token is None or token.used:
            raise Forbidden("This join token has been used. Ask an admin for another.")
        if token.expires_at <= clock.now():
            raise Forbidden("This join token has expired. Ask an admin for another.")
        if token.fleet.name != fleet:
            raise Forbidden(f"This join token is not for the fleet “{fleet}”.")
        node = find_node(name)
        taken = db.session.scalar(select(Agent.id).filter_by(name=name))
        if taken or (node and node.fleet_id != token.fleet_id):
            raise Conflict(
                f"Another node is named {name}. Choose another name, or have an admin revoke "
                "that one's credential."
            )
        token.used, credential, now = True, f"bkn_{secrets.token_urlsafe(32)}", clock.real_now()
        agent = Agent(
            fleet=token.fleet,
            name=name,
            digest=digest(credential),
            proposed_uri=address,
            joined_from=source[:64],
            registered_at=now,
            first_report=report.to_json(),
            read_at=now,
            report=report.to_json(),
            interval_seconds=HEARTBEAT_SECONDS,
        )
        db.session.add(agent)
        db.session.flush()
        alert = Message("hardware.node_joined", node=name, fleet=fleet)
        events.notify_admins("node_joined", alert)
        return AgentCredential(agent.id, credential)


def record_heartbeat(credential: str, agent_id: int, interval: int, report: Report) -> None:
    """Stores an agent's report for admins to see.

    It makes no card bookable. That happens only when a worker finds the card.
    """
    with writing():
        agent = agent_of(credential)
        if agent is None or agent.id != agent_id:
            raise Forbidden("A credential speaks only for its own node.")
        agent.read_at, agent.report = clock.real_now(), report.to_json()
        agent.interval_seconds = interval


def confirm(actor: User, fleet_id: int, name: str, address: str) -> None:
    """Accepts a node that has joined. From then on, workers connect to it at `address`."""
    with writing():
        agent = _get_agent(actor, fleet_id, name)
        if agent.node:
            raise Conflict(_("The address of %(name)s is already confirmed.", name=name))
        raise_if_invalid({"address": resources.uri_problem(address)})
        node = find_node(name)
        if node and (node.fleet_id, node.uri) != (agent.fleet_id, address):
            problem = _(
                "A node named %(name)s is at %(uri)s in %(fleet)s, and stays there.",
                name=name,
                uri=node.uri,
                fleet=node.fleet.name,
            )
            raise Invalid({"address": problem})
        if node is None:
            node = new_node(name, uri=address, fleet=agent.fleet)
            node.simulated_cards = _simulated_cards(agent)
            node.registered_at, node.first_report = agent.registered_at, agent.first_report
            if address == "simulated" and not node.simulated_cards:
                raise Invalid({"address": _("This node reports no simulated cards.")})
        db.session.add(node)
        agent.node = node
        db.session.flush()
        task_schedule.inspect_soon(node)
        events.log(actor, Message("hardware_event.node_confirmed", node=name, address=address))


def revoke(actor: User, fleet_id: int, name: str) -> None:
    """Revokes an agent's credential. If its node was confirmed, workers go on using the node."""
    with writing():
        db.session.delete(_get_agent(actor, fleet_id, name))
        events.log(actor, Message("hardware_event.credential_revoked", node=name))


def _require_joinable(fleet: Fleet) -> None:
    if fleet.kind is FleetKind.LOCAL:
        raise Conflict(
            _(
                "No node can join %(fleet)s, a local fleet: it is exactly the server that this "
                "site runs on.",
                fleet=fleet.name,
            )
        )
    if fleet.kind.is_cluster:
        system = "Slurm" if fleet.kind is FleetKind.SLURM else "Kubernetes"
        raise Conflict(
            _(
                "No node can join %(fleet)s, a %(kind)s fleet: its nodes belong to %(system)s, "
                "and are only read.",
                fleet=fleet.name,
                kind=fleet.kind,
                system=system,
            )
        )


def _get_agent(actor: User, fleet_id: int, name: str) -> Agent:
    fleet = fleets.get_fleet(actor, fleet_id)
    query = select(Agent).filter_by(fleet_id=fleet.id, name=name)
    if not text_problem(name, max_lengths.NAME) and (agent := db.session.scalar(query)):
        return agent
    raise Invalid(
        {"node": _("No node of that name holds a credential for %(fleet)s.", fleet=fleet.name)}
    )


def _simulated_cards(agent: Agent) -> list[SimulatedCard]:
    return [
        SimulatedCard(model=card.model, profiles=[])
        for card in Report.from_json(agent.report).gpus or ()
        if card.simulated and card.model and card.model in resources.SIMULATED_MODELS
    ]
