"""Streams a prepared disk from its node. That can take hours, so Flask's threads are not used."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from werkzeug.http import parse_range_header

from bookables.core.i18n import _
from bookables.errors import Conflict, Forbidden, TooManyCostlyRequests
from bookables.models.people import User
from bookables.services.desktops import disk_downloads
from bookables.services.desktops.disk_downloads import Download
from bookables.services.people import credentials
from bookables.services.remote import access, archives
from bookables.web.remote.connections import gateway_of, id_in_path, visitor_of
from bookables.web.remote.file_requests import FileRoute, send_attachment

BLOCK_BYTES = 4 * 2**20
MOST_AT_ONCE = 4
# How many downloads each person has in this process, by their id.
_in_progress = Counter[int]()


async def download(request: Request) -> Response | None:
    """Sends the file, or from a `Range` on, to someone who is signed in or has an API token."""
    token = request.headers.get("authorization", "").removeprefix("Bearer ")
    visitor = None if token else await visitor_of(request)

    def find() -> tuple[int, Download]:
        user: User | None = (
            access.require_user(visitor) if visitor else credentials.user_of_token(token)
        )
        if user is None:
            raise Forbidden(_("That token is not valid."))
        desktop_id, disk = id_in_path(request, "desktop_id"), request.path_params["disk"]
        return user.id, disk_downloads.get_download(user, desktop_id, disk)

    user_id, file = await gateway_of(request).read(find)
    version, start = f'"{file.volume.volume}"', 0
    asked = parse_range_header(request.headers.get("range"))
    if asked and request.headers.get("if-range", version) == version:
        if (within := asked.range_for_length(file.size)) is None:
            return Response(status_code=416, headers={"content-range": f"bytes */{file.size}"})
        # Only a download that is being resumed gets a part.
        start = within[0] if within[1] == file.size else 0
    headers = {"etag": version, "accept-ranges": "bytes"}
    if start:
        headers["content-range"] = f"bytes {start}-{file.size - 1}/{file.size}"
    if _in_progress[user_id] >= MOST_AT_ONCE:
        raise TooManyCostlyRequests(
            _("You already have %(most_at_once)s downloads in progress.", most_at_once=MOST_AT_ONCE)
        )

    async def write(send: archives.Send) -> None:
        for offset in range(start, file.size, BLOCK_BYTES):
            if (await gateway_of(request).read(find))[1].volume != file.volume:
                raise Conflict(_("The download has been prepared again."))
            await send(await in_thread(thread, read, offset, min(BLOCK_BYTES, file.size - offset)))

    thread, opened = ThreadPoolExecutor(1, "download"), ExitStack()
    in_thread = asyncio.get_running_loop().run_in_executor
    _in_progress[user_id] += 1
    try:
        read = await in_thread(thread, opened.enter_context, file.opened())
        await send_attachment(request, file.name.encode(), write, file.size - start, headers)
    finally:
        _in_progress[user_id] -= 1
        thread.submit(opened.close)
        thread.shutdown(wait=False)
    return None


routes = [
    Route("/desktops/{desktop_id:int}/disks/{disk}.qcow2", FileRoute(download), methods=["GET"])
]
