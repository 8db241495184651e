"""Join tokens, and the credentials for which hosts trade them."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import delete, select

from bookables import clock
from bookables.core.spans import MINUTE
from bookables.core.text import number_problem, text_problem
from bookables.db import db, writing
from bookables.errors import Conflict, Forbidden, Invalid, reject
from bookables.models.fleets import Agent, FleetKind, JoinToken
from bookables.models.hardware import Node, SimulatedCard
from bookables.models.people import User
from bookables.services.base import events, task_schedule
from bookables.services.hardware.catalog import find_node
from bookables.services.people.credentials import digest
from bookables.services.resources import fleets, resources
from hypervisor.reports import Report

TOKEN_MINUTES = 60
LONGEST_TOKEN_MINUTES = 7 * 24 * 60
HEARTBEAT_SECONDS = 20
LONGEST_HEARTBEAT_SECONDS = 300
_NO_TOKENS = {
    FleetKind.LOCAL: "it is exactly the machine that this site runs on",
    FleetKind.KUBERAY: "its nodes belong to Kubernetes, and are only read",
    FleetKind.SLURM: "its nodes belong to Slurm, and are only read",
}


@dataclass(frozen=True)
class Minted:
    token: str
    expires_at: datetime


@dataclass(frozen=True)
class Granted:
    id: int
    credential: str


def mint(actor: User, fleet_id: int, minutes: int = TOKEN_MINUTES) -> Minted:
    with writing():
        fleet = fleets.get_fleet(actor, fleet_id)
        if why := _NO_TOKENS.get(fleet.kind):
            raise Conflict(f"No host can join {fleet.name}, a {fleet.kind} fleet: {why}.")
        reject({"minutes": number_problem(minutes, 1, LONGEST_TOKEN_MINUTES)})
        minted = Minted(f"bkj_{secrets.token_urlsafe(32)}", clock.now() + minutes * MINUTE)
        forgotten = JoinToken.expires_at < clock.now() - LONGEST_TOKEN_MINUTES * MINUTE
        db.session.execute(delete(JoinToken).where(forgotten))
        db.session.add(
            JoinToken(fleet=fleet, digest=digest(minted.token), expires_at=minted.expires_at)
        )
        events.log(actor, f"Made a join token for the fleet {fleet.name}")
        return minted


def find_token(secret: str) -> JoinToken | None:
    return db.session.scalar(select(JoinToken).filter_by(digest=digest(secret)))


def agent_of(credential: str) -> Agent | None:
    return db.session.scalar(select(Agent).filter_by(digest=digest(credential)))


def report_from(sent: dict[str, Any]) -> Report:
    """An agent lists its cards one by one."""
    cards = sent["gpus"] and [card | {"cards": 1} for card in sent["gpus"]]
    return Report.from_json(sent | {"gpus": cards})


def join(secret: str, name: str, fleet: str, address: str, report: Report, source: str) -> Granted:
    """A refusal leaves the token unused. `source` is where the request came from."""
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
                f"Another machine is named {name}. Choose another name, or have an admin revoke "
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
        text = f"{name} has joined the fleet {fleet}. Confirm its address under Capacity, Fleets."
        events.notify_admins("node_joined", text)
        return Granted(agent.id, credential)


def record_heartbeat(credential: str, agent_id: int, interval: int, report: Report) -> None:
    """It changes what admins are shown. Cards become bookable only as workers find them."""
    with writing():
        agent = agent_of(credential)
        if agent is None or agent.id != agent_id:
            raise Forbidden("A credential speaks only for its own node.")
        agent.read_at, agent.report = clock.real_now(), report.to_json()
        agent.interval_seconds = interval


def confirm(actor: User, fleet_id: int, name: str, address: str) -> None:
    """Makes a joined host a node, which workers then reach at `address`."""
    with writing():
        agent = _get_agent(actor, fleet_id, name)
        if agent.node:
            raise Conflict(f"The address of {name} is already confirmed.")
        reject({"address": resources.uri_problem(address)})
        node = find_node(name)
        if node and (node.fleet_id, node.uri) != (agent.fleet_id, address):
            problem = f"A node named {name} is at {node.uri} in {node.fleet.name}, and stays there."
            raise Invalid({"address": problem})
        if node is None:
            node = Node(name=name, uri=address, fleet=agent.fleet)
            node.simulated_cards = _simulated_cards(agent)
            node.registered_at, node.first_report = agent.registered_at, agent.first_report
            if address == "simulated" and not node.simulated_cards:
                raise Invalid({"address": "This host reports no simulated cards."})
        db.session.add(node)
        agent.node = node
        db.session.flush()
        task_schedule.inspect_soon(node)
        events.log(actor, f"Confirmed that the node {name} is at {address}")


def revoke(actor: User, fleet_id: int, name: str) -> None:
    """A confirmed node stays, and workers go on reading it."""
    with writing():
        db.session.delete(_get_agent(actor, fleet_id, name))
        events.log(actor, f"Revoked the credential of {name}")


def _get_agent(actor: User, fleet_id: int, name: str) -> Agent:
    fleet = fleets.get_fleet(actor, fleet_id)
    query = select(Agent).filter_by(fleet_id=fleet.id, name=name)
    if not text_problem(name, 80) and (agent := db.session.scalar(query)):
        return agent
    raise Invalid({"node": f"No host of that name holds a credential for {fleet.name}."})


def _simulated_cards(agent: Agent) -> list[SimulatedCard]:
    return [
        SimulatedCard(model=card.model, profiles=[])
        for card in Report.from_json(agent.report).gpus or ()
        if card.simulated and card.model and card.model in resources.SIMULATED_MODELS
    ]
