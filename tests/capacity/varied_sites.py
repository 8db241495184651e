"""Makes small sites at random, with every feature that limits who can use which card."""

from contextlib import suppress
from datetime import timedelta

from sqlalchemy import select, update

from bookables.core.sharing import Share, ShareKind
from bookables.core.spans import Span
from bookables.db import db, fetch_all, writing
from bookables.errors import Refused
from bookables.models.card_pools import CardPool
from bookables.models.desktops import Desktop
from bookables.models.hardware import Card, CardProfile, Node
from bookables.models.plans import Plan
from bookables.models.shares import ShareList
from bookables.models.storage import PoolMember, StoragePool
from bookables.models.templates import Template
from bookables.services.bookings import new_booking
from tests.support.sites import at, campus, rule

PROFILES = HALF, WHOLE = "A40-24Q", "A40-48Q"
HOURS = [Span(at(start), at(start) + timedelta(hours=1)) for start in ("10:00", "11:00")]
PEOPLE = 8


def other_profile(desktop):
    return WHOLE if desktop.resource.profile == HALF else HALF


def build(site, random, *, other_gpus=False):
    """Fills the site with two or three nodes, a desktop for each person, and some bookings.

    With `other_gpus`, some bookings are not for their desktop's usual GPU, the two profiles may
    have different rules, and the driver may allow a desktop only one of a profile.
    """

    def sometimes(chance=0.3):
        return random.random() < chance

    def some_people():
        return random.sample(range(1, PEOPLE + 1), random.choice([0, 3, 5]))

    def node(number):
        profiles = random.choice([PROFILES, PROFILES, [HALF], [WHOLE]]) if number > 1 else PROFILES
        cards = {"model": "NVIDIA A40", "count": random.choice([1, 1, 2]), "profiles": [*profiles]}
        # After its reserves, a node of 66 GiB has 9 GiB for guests.
        memory = {"memory_gib": 66} if sometimes() else {}
        return {"name": f"n{number}", "uri": "simulated", "simulated_cards": [cards]} | memory

    nodes = [node(number) for number in range(1, random.choice([2, 3]) + 1)]
    desktops = [
        {"name": f"d{n}", "owner": f"u{n}", "profile": random.choice([HALF, HALF, WHOLE])}
        | {"memory_mib": random.choice([4096, 4096, 8192]), "node": "n1"}
        for n in range(1, PEOPLE + 1)
    ]
    limits = {"forbid_time": random.choice([0, 30]), "max_items": random.choice([3, 99, 99])}
    limits |= {"weekly_hours": 1} if sometimes(0.15) else {}
    rules = [rule(max_time=120, **limits)]
    document = campus(people=PEOPLE, nodes=nodes, desktops=desktops, rules=rules)
    site.apply(document)
    if other_gpus and sometimes(0.5):
        terms = {"forbid_time": 60, "max_time": 120, "max_items": 2, "start_now": sometimes(0.5)}
        large = rule("large", rule="large", share={"everyone": True}, **terms)
        site.apply({"rules": [large], "resources": [{"profile": WHOLE, "rule": "large"}]})
    if sometimes():
        share = {"users": [f"u{n}" for n in some_people()]}
        last = {"name": nodes[-1]["name"], "uri": "simulated", "fleet": "lab"}
        site.apply({"fleets": [{"name": "lab", "share": share}], "nodes": [last]})
    site.work()
    with site.app.app_context():
        with writing():
            rows, cards = (fetch_all(select(each).order_by(each.id)) for each in (Node, Card))
            owned = fetch_all(select(Desktop).order_by(Desktop.id))
            # Nodes with one URI have the same disks. No task runs from here on, so none is called.
            for row in rows:
                row.uri = f"test:///{row.name}"
            sharing = random.choice([rows, rows, rows[:2]])
            members = [PoolMember(node=row) for row in sharing]
            db.session.add(pool := StoragePool(name="nfs", shared=True, members=members))
            shared = random.choice([0, 0.5, 0.5, 1])
            for desktop in owned:
                desktop.pool = pool if sometimes(shared) else None
                desktop.node = random.choice(sharing if desktop.pool else rows)
                # Two GPUs would break the weekly hour by length alone, which no shade can show.
                desktop.gpu_count = 2 if sometimes(0.1) and "weekly_hours" not in limits else 1
            if sometimes():
                people = [Share(ShareKind.USER, owned[n - 1].owner_id) for n in some_people()]
                random.choice(cards).pool = CardPool(name="lab", share_list=ShareList.of(people))
            if sometimes():
                db.session.scalars(select(Template)).one().profiles = [HALF]
            if sometimes(0.2):
                random.choice(rows).drained = True
            if sometimes():
                card, hour = random.choice(cards), random.choice(HOURS)
                profile = random.choice([None, *(p.profile for p in card.profiles if p.enabled)])
                times = {"starts_at": hour.start, "ends_at": hour.end}
                db.session.add(Plan(card_id=card.id, profile=profile, batch="1", **times))
            if other_gpus and sometimes(0.5) and "weekly_hours" not in limits:
                (twin := random.choice(owned)).gpu_count = 2
                limited = update(CardProfile).filter_by(profile=other_profile(twin))
                db.session.execute(limited.values(per_desktop=1))
        # Each desktop is booked once at most, since back-to-back bookings cannot move separately.
        for desktop in random.sample(owned, 6):
            profile = other_profile(desktop) if other_gpus and sometimes(0.4) else None
            with suppress(Refused):
                if sometimes(0.2):
                    new_booking.start_now(desktop.owner, desktop.id, 60, profile=profile)
                else:
                    hour = random.choice([*HOURS, HOURS[0]])
                    new_booking.book(desktop.owner, desktop.id, hour, profile=profile)
        if sometimes():
            with writing():
                random.choice(rows).error = "No route to the node."
