"""The routes with which a class's live page hands a file out, and collects a folder."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bookables import clock
from bookables.core.file_names import name_problem, portable
from bookables.core.i18n import _
from bookables.errors import Conflict, Invalid, raise_if_invalid
from bookables.models.class_transfers import TransferKind
from bookables.services.base.site import zone_of
from bookables.services.classes import transfers
from bookables.services.classes.transfers import Student
from bookables.services.remote import access, archives, class_files
from bookables.services.remote.access import Visitor
from bookables.services.remote.file_transfers import size_in_words
from bookables.settings import current_settings
from bookables.web.remote.connections import gateway_of, id_in_path, visitor_of
from bookables.web.remote.file_requests import (
    FileRoute,
    body_of,
    bytes_in_query,
    only_checks,
    send_attachment,
    size_of,
)

# Each date has one transfer of each kind at a time in a process, which bounds the disk they take.
_running: set[tuple[int, TransferKind]] = set()


@FileRoute
async def hand_out(request: Request) -> Response | None:
    """Answers once the file has arrived, and then hands it out even if the page is closed."""
    gateway, teacher = gateway_of(request), await visitor_of(request)
    folder = _folder_of(request)
    students = await _students_of(request, teacher, folder)
    path, size = f"{folder}/{_name_of(request)}", size_of(request)
    if size > class_files.MOST_BYTES:
        most = size_in_words(class_files.MOST_BYTES)
        raise Invalid({"file": _("A file to hand out can have at most %(most)s.", most=most)})
    home = await gateway.read(lambda: current_settings().home)
    with _alone(request, TransferKind.HAND_OUT), class_files.spool_in(home) as content:
        if only_checks(request):
            return Response(status_code=204)
        await content.append(body_of(request))
        if content.size != size:
            raise Conflict(_("The file did not arrive whole."))
        key = await _begin(request, teacher, TransferKind.HAND_OUT, path, students)
        await Response(status_code=202)(request.scope, request.receive, request.scope["send"])
        await class_files.HandOut(gateway, teacher, key, students, path, content).run()
    return None


@FileRoute
async def collect(request: Request) -> Response | None:
    gateway, teacher = gateway_of(request), await visitor_of(request)
    folder = _folder_of(request)
    students = await _students_of(request, teacher, folder)
    zone, now, home = await gateway.read(
        lambda: (zone_of(access.require_user(teacher)), clock.now(), current_settings().home)
    )
    now = now.astimezone(zone)
    with _alone(request, TransferKind.COLLECTION):
        if only_checks(request):
            return Response(status_code=204)
        key = await _begin(request, teacher, TransferKind.COLLECTION, folder, students)

        async def write(send: archives.Send) -> None:
            archive = archives.Archive(send, zone)
            await class_files.Collection(
                gateway, teacher, key, students, folder, archive, home, now
            ).run()

        name = f"{posixpath.basename(folder)} {now:%Y-%m-%d %H.%M}.zip"
        await send_attachment(request, name.encode(), write)
    return None


def _folder_of(request: Request) -> str:
    """Accepts the ways in which a terminal spells a folder, as in "~/Lab 1/"."""
    return request.query_params.get("folder", "").strip().removeprefix("~/").rstrip("/")


def _name_of(request: Request) -> str:
    sent = bytes_in_query(request, "name")
    hidden = _("A hidden file cannot be handed out.") if sent.startswith(b".") else None
    raise_if_invalid({"name": name_problem(sent) or hidden})
    return portable(sent)


async def _students_of(request: Request, teacher: Visitor, folder: str) -> list[Student]:
    meeting_id = id_in_path(request, "meeting_id")
    return await gateway_of(request).read(
        lambda: transfers.students_of(access.require_user(teacher), meeting_id, folder)
    )


async def _begin(
    request: Request, teacher: Visitor, kind: TransferKind, path: str, students: list[Student]
) -> int:
    meeting_id = id_in_path(request, "meeting_id")
    return await gateway_of(request).write(
        lambda: transfers.begin(access.require_user(teacher), meeting_id, kind, path, students)
    )


@contextmanager
def _alone(request: Request, kind: TransferKind) -> Iterator[None]:
    key = id_in_path(request, "meeting_id"), kind
    if key in _running:
        raise Conflict(
            _("The last hand-out is still going on. Try again when it has finished.")
            if kind is TransferKind.HAND_OUT
            else _("The last collection is still going on. Try again when it has finished.")
        )
    _running.add(key)
    try:
        yield
    finally:
        _running.remove(key)


routes = [
    Route("/dates/{meeting_id:int}/files/hand-out", hand_out, methods=["PUT"]),
    Route("/dates/{meeting_id:int}/files/collect", collect, methods=["POST"]),
]
