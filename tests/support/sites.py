"""Site files for tests, and what every test site can do."""

import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from jinja2 import BytecodeCache
from sqlalchemy import select
from werkzeug.security import generate_password_hash

from bookables import clock
from bookables.db import close_connections, db
from bookables.models.desktops import Desktop
from bookables.models.hardware import Node
from bookables.models.notices_and_events import Notice
from bookables.services.admin.sitefile.apply import apply_site
from bookables.services.admin.sitefile.schema import check_site
from bookables.services.base import wording
from bookables.services.base.site import zone_of
from bookables.services.people import credentials, users
from bookables.services.storage import host_specs
from bookables.settings import Settings
from bookables.web import create_app
from hypervisor.connect import open_host
from hypervisor.simulated.controls import FaultInjector

MADRID = ZoneInfo("Europe/Madrid")
DAY = "2027-03-01"
PASSWORD = "a test password"
# Made with one round of a fast hash, so that tests need not wait for the real one.
_PASSWORD_HASH = generate_password_hash(PASSWORD, "pbkdf2:sha256:1")


class _CompiledTemplates(BytecodeCache):
    """Shared by a process's sites, so that each test need not compile them again."""

    def __init__(self):
        self._code = {}

    def load_bytecode(self, bucket):
        bucket.code = self._code.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket):
        self._code[bucket.key, bucket.checksum] = bucket.code


_TEMPLATES = _CompiledTemplates()


def at(text):
    """'10:00' on the tests' day, or a date and time, in Madrid."""
    full = text if "-" in text else f"{DAY} {text}"
    return datetime.fromisoformat(full).replace(tzinfo=MADRID).astimezone(UTC)


def rule(name="default", **values):
    return {"name": name, **values}


def campus(*, profile="A40-48Q", cards=1, people=3, uri="simulated", **more):
    """Users u1, u2... with desktops d1, d2..., an admin, and a rule that needs no notice."""
    profiles = list(dict.fromkeys([profile, *more.pop("also", [])]))
    numbers = range(1, people + 1)
    return {
        "timezone": "Europe/Madrid",
        "allow_short_notice": True,
        "nodes": [
            {
                "name": "node-1",
                "uri": uri,
                "simulated_cards": [{"model": "NVIDIA A40", "count": cards, "profiles": profiles}],
            }
        ],
        "users": [{"username": "root", "role": "admin"}, *({"username": f"u{n}"} for n in numbers)],
        "rules": [rule(forbid_time=0, max_time=600)],
        "desktops": [{"name": f"d{n}", "owner": f"u{n}", "profile": profile} for n in numbers],
    } | more


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.1)
    return result


class Site:
    """A site's home and database. Subclasses decide what serves it and runs its tasks."""

    # If not, next to no time passes between one `set_clock` and the next.
    clock_runs = True

    def __init__(self, folder, database_url=None, redis_url=None, app=None):
        self.settings = Settings(folder / "home", database_url, redis_url, folder / "clock")
        self.set_clock("08:00")
        self.app = app or create_app(self.settings)
        self.app.jinja_env.bytecode_cache = _TEMPLATES
        self._tokens = {}

    def close(self):
        with self.app.app_context():
            close_connections()

    def set_clock(self, moment):
        moment = at(moment) if isinstance(moment, str) else moment
        draft = self.settings.clock_file.with_suffix(".new")
        real = datetime.now(UTC)
        offset = (moment - real).total_seconds()
        draft.write_text(str(offset) if self.clock_runs else f"{offset} {real.isoformat()}")
        draft.replace(self.settings.clock_file)

    def let_clock_run(self):
        """For real guests, which take real time."""
        self.clock_runs = True
        self.advance(0)

    def advance(self, seconds):
        self.set_clock(self.now + timedelta(seconds=seconds))

    @property
    def now(self):
        return clock.now_for(self.settings)

    def apply(self, document):
        with self.app.app_context():
            return apply_site(check_site(document))

    def give_password(self, username):
        with self.app.app_context():
            credentials.set_password(None, users.get_user(username), _PASSWORD_HASH)

    def token(self, username):
        if username not in self._tokens:
            with self.app.app_context():
                (self._tokens[username],) = credentials.create_tokens(None, [username])
        return self._tokens[username]

    def api(self, username, method, path, /, **body):
        """Returns the status and the decoded body."""
        raise NotImplementedError

    def ask(self, number, start, end, **more):
        """Asks for desktop d<number>, as its owner."""
        times = {"start": at(start).isoformat(), "end": at(end).isoformat()}
        return self.api(f"u{number}", "POST", "/bookings", desktop=f"d{number}", **times, **more)

    def book(self, number, start, end, **more):
        status, body = self.ask(number, start, end, **more)
        assert status == 201, body
        return body["id"]

    def refusal(self, number, start, end, **more):
        status, body = self.ask(number, start, end, **more)
        assert status == 409, body
        return body

    def change(self, number, booking_id, **times):
        times = {key: at(value).isoformat() for key, value in times.items()}
        return self.api(f"u{number}", "PATCH", f"/bookings/{booking_id}", **times)

    def state(self, booking_id):
        return self.api("root", "GET", f"/bookings/{booking_id}")[1]["state"]

    def desktop(self, number):
        return self.api("root", "GET", f"/desktops/d{number}")[1]

    def row_id(self, desktop_name):
        return self.rows(select(Desktop.id).filter_by(name=desktop_name))[-1]

    def rows(self, query):
        with self.app.app_context():
            return db.session.scalars(query).all()

    def notices(self, username, kind):
        """Returns the person's notices of one kind, in the words that they would read."""
        with self.app.app_context():
            user = users.get_user(username)
            query = select(Notice).filter_by(user_id=user.id, kind=kind).order_by(Notice.id)
            return [wording.text_of(row, zone_of(user)) for row in db.session.scalars(query)]

    def host_config(self, name="node-1"):
        with self.app.app_context():
            return host_specs.config_of(db.session.scalar(select(Node).filter_by(name=name)))

    def controls(self, name="node-1"):
        return FaultInjector(self.host_config(name))

    @contextmanager
    def host(self, name="node-1"):
        with closing(open_host(self.host_config(name))) as host:
            yield host

    def cards(self, name="node-1"):
        with self.host(name) as host:
            return host.inventory().cards

    def devices(self, name="node-1"):
        """What the host itself lists."""
        return [device for card in self.cards(name) for device in card.devices]

    def domain(self, number):
        with self.host() as host:
            return host.domain(self.desktop(number)["uuid"])
