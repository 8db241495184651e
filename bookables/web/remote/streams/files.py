"""The routes through which the files page browses, changes, uploads and downloads."""

import asyncio
import posixpath
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from bookables import clock
from bookables.core.file_names import name_problem, shown
from bookables.core.i18n import N_, translate
from bookables.errors import raise_if_invalid
from bookables.services.base.site import zone_of
from bookables.services.remote import access, archives, file_transfers
from bookables.services.remote.guest_files import Entry, GuestFiles, Kind
from bookables.web.remote.connections import gateway_of, id_in_path, visitor_of
from bookables.web.remote.file_requests import (
    FileRoute,
    body_of,
    bytes_in_query,
    only_checks,
    send_attachment,
    size_of,
)

DATA_DISK = b"/data"
# Each holds a few megabytes of a file, or the list of a whole folder.
MOST_AT_ONCE = 16
_TOO_MANY = N_("You already have %(most)s file transfers and listings open to this desktop.")


def in_guest(
    route: Callable[[Request, GuestFiles, bytes], Awaitable[Response | None]],
) -> FileRoute:
    """Gives a route the guest's files, and the absolute form of the request's `path`."""

    async def entered(request: Request) -> Response | None:
        visitor, desktop_id = await visitor_of(request), id_in_path(request, "desktop_id")
        path = bytes_in_query(request, "path")
        async with gateway_of(request).visit(visitor, desktop_id) as visit:
            with visit.allowance.counting(_TOO_MANY, MOST_AT_ONCE):
                files = await GuestFiles.of(visit)
                return await route(request, files, await files.resolve(path))

    return FileRoute(entered)


@in_guest
async def places(request: Request, files: GuestFiles, path: bytes) -> Response:
    home, data = await asyncio.gather(files.resolve(b""), files.find(DATA_DISK))
    has_data = data is not None and data.kind is Kind.FOLDER
    return JSONResponse({"home": quote(home), "data": quote(DATA_DISK) if has_data else None})


@in_guest
async def list_folder(request: Request, files: GuestFiles, path: bytes) -> Response:
    listing, space = await asyncio.gather(files.listing(path), files.space(path))
    return JSONResponse(
        {
            "path": quote(path),
            "entries": [_described(entry) for entry in listing.entries],
            "complete": listing.complete,
            "free": space and space[0],
        }
    )


@in_guest
async def download(request: Request, files: GuestFiles, path: bytes) -> Response | None:
    """Sends a file as it is, or a folder as a ZIP archive."""
    entry = await files.entry(path)
    if entry.kind is Kind.FOLDER:
        return await _download_folder(request, files, entry)
    async with file_transfers.reading(files, entry) as blocks:

        async def write(send: archives.Send) -> None:
            async for block in blocks:
                await send(block)

        if only_checks(request):
            return Response(status_code=204)
        await send_attachment(request, entry.name, write, entry.size)
    return None


@in_guest
async def upload(request: Request, files: GuestFiles, path: bytes) -> Response:
    _check_name(posixpath.basename(path))
    size, replace = size_of(request), "replace" in request.query_params
    if only_checks(request):
        await file_transfers.check_upload(files, path, size, replace=replace)
        return Response(status_code=204)
    await file_transfers.upload(files, path, size, body_of(request), replace=replace)
    return Response(status_code=201)


@in_guest
async def make_folder(request: Request, files: GuestFiles, path: bytes) -> Response:
    """Makes the folder `name` in `path`. Without a name, makes sure that `path` is a folder."""
    if "name" in request.query_params:
        await files.make_folder(posixpath.join(path, _check_name(bytes_in_query(request, "name"))))
    else:
        await files.ensure_folder(path)
    return Response(status_code=201)


@in_guest
async def rename(request: Request, files: GuestFiles, path: bytes) -> Response:
    name = _check_name(bytes_in_query(request, "name"))
    await files.rename(path, posixpath.join(posixpath.dirname(path), name))
    return Response(status_code=204)


@in_guest
async def delete(request: Request, files: GuestFiles, path: bytes) -> Response:
    await files.delete(path)
    return Response(status_code=204)


async def _download_folder(request: Request, files: GuestFiles, folder: Entry) -> Response | None:
    tree = await files.tree(folder.path)
    if only_checks(request):
        return JSONResponse(
            {
                "left_out": len(archives.left_out_of(tree)),
                "list_name": translate(archives.LEFT_OUT_NAME),
            }
        )
    visitor = await visitor_of(request)
    zone, now = await gateway_of(request).read(
        lambda: (zone_of(access.require_user(visitor)), clock.now())
    )
    await send_attachment(
        request,
        (folder.name or b"files") + b".zip",
        lambda send: archives.send_folder(files, tree, archives.Archive(send, zone), now),
    )
    return None


def _check_name(name: bytes) -> bytes:
    raise_if_invalid({"name": name_problem(name)})
    return name


def _described(entry: Entry) -> dict[str, Any]:
    """`part` is the exact name, ready for an address. `name` is only to be shown."""
    return {
        "name": shown(entry.name),
        "part": quote(entry.name),
        "kind": entry.kind,
        "linked": entry.linked,
        "size": entry.size,
        "modified": entry.modified,
    }


_PREFIX = "/desktops/{desktop_id:int}/files"
routes = [
    Route(f"{_PREFIX}/places", places, methods=["GET"]),
    Route(f"{_PREFIX}/list", list_folder, methods=["GET"]),
    Route(f"{_PREFIX}/download", download, methods=["GET"]),
    Route(f"{_PREFIX}/upload", upload, methods=["PUT"]),
    Route(f"{_PREFIX}/folder", make_folder, methods=["POST"]),
    Route(f"{_PREFIX}/rename", rename, methods=["POST"]),
    Route(f"{_PREFIX}/delete", delete, methods=["POST"]),
]
