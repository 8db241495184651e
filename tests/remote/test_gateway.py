"""The gateway's connections to guests, on a local node and over SSH."""

import asyncio
import os
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass

import pytest
from sqlalchemy import select

from bookables.db import db
from bookables.errors import BookablesError, Conflict, NotFound
from bookables.models.notices_and_events import Event
from bookables.services.desktops import visitors
from bookables.services.people import users
from bookables.services.remote.gateway import MOST_CONNECTIONS, MOST_REQUESTS, Gateway, GuestSilent
from tests.support.guest_site import GuestSite
from tests.support.sites import eventually
from tests.support.threads import run_async

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("gateway")]
ECHO = 7


@dataclass(frozen=True)
class Named:
    username: str
    sign_in: int = 1

    def user(self):
        return users.get_user(self.username)


@pytest.fixture(scope="module", params=["local", pytest.param("over ssh", marks=pytest.mark.long)])
def site(request):
    with closing(GuestSite(over_ssh=request.param == "over ssh")) as site:
        site.apply(site.document())
        site.serve()
        for number in (1, 2):
            site.start_guest(number).start(*f"busybox nc -ll -p {ECHO} -e cat".split(), port=ECHO)
        yield site


async def echoed(visit, data):
    reader, writer = await asyncio.open_connection(sock=await visit.connect(ECHO))
    with closing(writer):
        writer.write(data)
        return await reader.readexactly(len(data))


def test_many_connections_carry_their_own_bytes_and_share_one_login(site):
    sent = [os.urandom(3_000_000) for _ in range(4)]

    async def work():
        gateway = Gateway(site.app)
        async with gateway.visit(Named("u1"), site.row_id("d1")) as visit:
            assert await asyncio.gather(*(echoed(visit, data) for data in sent)) == sent
            before = site.helper and site.helper.logins()
            for _ in range(30):
                assert await echoed(visit, b"again") == b"again"
            # The workers also log in now and then, to read the node's cards.
            assert not site.helper or site.helper.logins() - before < 10
            with site.app.app_context():
                (viewer,) = visitors.visitors_by_desktop([1])[1]
                assert viewer.username == "u1"

    run_async(work())


def test_a_closed_port_and_another_persons_desktop_are_refused(site):
    async def work():
        gateway = Gateway(site.app)
        async with gateway.visit(Named("u1"), site.row_id("d1")) as visit:
            with pytest.raises(GuestSilent, match="Nothing listens on port 81"):
                await visit.connect(81)
        with pytest.raises(NotFound):
            async with gateway.visit(Named("u2"), site.row_id("d1")):
                pass
        with pytest.raises(BookablesError, match="is off"):
            async with gateway.visit(Named("u3"), site.row_id("d3")):
                pass

    run_async(work())


def test_signing_in_again_gives_no_more_connections_or_requests(site):
    async def work():
        gateway, desktop_id = Gateway(site.app), site.row_id("d1")
        async with AsyncExitStack() as stack:

            def enter(*visitor):
                return stack.enter_async_context(gateway.visit(Named(*visitor), desktop_id))

            first, second, admin = await enter("u1", 1), await enter("u1", 2), await enter("root")
            for _ in range(MOST_CONNECTIONS):
                last = stack.enter_context(await first.connect(ECHO))
            with pytest.raises(Conflict, match=f"{MOST_CONNECTIONS} connections"):
                await second.connect(ECHO)
            assert await echoed(admin, b"hello") == b"hello"
            last.close()
            assert await echoed(second, b"hello") == b"hello"
            for _ in range(MOST_REQUESTS - 2):
                await enter("u1", 1)
            with pytest.raises(Conflict, match=f"{MOST_REQUESTS} requests"):
                await enter("u1", 3)

    run_async(work())


def test_an_admins_connection_is_not_logged_as_the_console(site):
    def logged():
        with site.app.app_context():
            return [text.lower() for text in db.session.scalars(select(Event.text))]

    async def work():
        async with Gateway(site.app).visit(Named("root"), site.row_id("d1")) as visit:
            await echoed(visit, b"hello")
            await asyncio.to_thread(eventually, lambda: "connected to d1" in logged(), 15)

    run_async(work())
    assert "opened the console of d1" not in logged()


def test_a_connection_is_cut_when_its_desktop_stops(site):
    async def work():
        with pytest.raises(BookablesError, match="is off"):
            async with Gateway(site.app).visit(Named("u2"), site.row_id("d2")) as visit:
                reader, writer = await asyncio.open_connection(sock=await visit.connect(ECHO))
                assert site.api("u2", "POST", "/desktops/d2/stop", force=True)[0] == 202
                await asyncio.sleep(60)
        # The stand-in guest is still running, so it was the gateway that closed this.
        assert await reader.read() == b""
        writer.close()

    run_async(work())
