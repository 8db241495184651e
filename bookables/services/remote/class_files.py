"""Hands a file out to a class, and collects a folder from each of its students.

All guests are reached at once, so those that hang are given up together. Only the copying is done
a few at a time. Files pass through unnamed temporary files, so that a guest which fails midway
leaves nothing cut short in the archive, and the teacher's own connection holds up no guest.
"""

import asyncio
import logging
import os
import posixpath
import tempfile
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO, Any

from bookables.core.file_names import numbered, shown
from bookables.core.i18n import ENGLISH, N_, _, in_language, pgettext, translate
from bookables.core.messages import Message, from_json, to_json
from bookables.errors import BookablesError, Conflict, Forbidden, NotFound, Unreachable
from bookables.models.class_transfers import TransferState
from bookables.services.base import wording
from bookables.services.classes import transfers
from bookables.services.classes.transfers import Outcome, Result, Student
from bookables.services.remote import archives, file_transfers
from bookables.services.remote.access import Visitor
from bookables.services.remote.archives import Archive
from bookables.services.remote.file_transfers import BLOCK_BYTES, size_in_words
from bookables.services.remote.gateway import Gateway, in_readers_words
from bookables.services.remote.guest_files import Entry, GuestFiles, Kind, Tree, last_part
from bookables.services.remote.guest_ssh import SSH_PORT, in_background

log = logging.getLogger(__name__)

# The limits of a hand-out, and of what is collected from one student.
MOST_BYTES = 512 * 2**20
MOST_COLLECTED_ENTRIES = 2000
COPY_SECONDS = 180
REPORT_NAME = N_("Report.txt")
_COPIES_AT_ONCE = 4
_NAMES_TRIED = 20


class Spool:
    """A temporary file on the server, which leaves nothing behind even if the process is killed."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.size = file, 0

    async def append(self, blocks: AsyncIterable[bytes]) -> None:
        async for block in blocks:
            with _as_server_error():
                await asyncio.to_thread(self._write, block)
            self.size += len(block)

    async def read(self, start: int, size: int) -> bytes:
        return await asyncio.to_thread(lambda: os.pread(self._file.fileno(), size, start))

    async def blocks(self, start: int, size: int) -> AsyncIterator[bytes]:
        for offset in range(start, start + size, BLOCK_BYTES):
            yield await self.read(offset, min(BLOCK_BYTES, start + size - offset))

    def _write(self, block: bytes) -> None:
        self._file.write(block)
        self._file.flush()


@contextmanager
def spool_in(folder: Path) -> Iterator[Spool]:
    """The folder should be on a disk. The system's own temporary folder is often in memory."""
    with _as_server_error():
        file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    try:
        yield Spool(file)
    finally:
        # Closing tries again to write what a full disk has refused.
        with suppress(OSError):
            file.close()


@dataclass
class _Transfer:
    gateway: Gateway
    teacher: Visitor
    transfer_id: int
    students: Sequence[Student]
    # The file or folder, from each student's home folder.
    path: str
    _turns: asyncio.Semaphore = field(
        init=False, default_factory=lambda: asyncio.Semaphore(_COPIES_AT_ONCE)
    )

    async def _for_each(self, serve: Callable[[Student], Awaitable[Result]]) -> list[Result]:
        async def recorded(position: int, student: Student) -> Result:
            try:
                # The result is stored, and is translated when it is shown.
                with in_language(ENGLISH):
                    result = await serve(student)
            except _Missed as missed:
                result = missed.result
            await self.gateway.write(partial(transfers.record, self.transfer_id, position, result))
            return result

        tasks = [asyncio.create_task(recorded(*each)) for each in enumerate(self.students)]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    @contextmanager
    def _recording_end(self) -> Iterator[None]:
        state = TransferState.INTERRUPTED
        try:
            yield
            state = TransferState.FINISHED
        finally:
            in_background(self.gateway.write(partial(transfers.end, self.transfer_id, state)))

    @asynccontextmanager
    async def _files_of(self, student: Student) -> AsyncIterator[GuestFiles]:
        """Raises `_Missed` for whatever goes wrong in the block."""
        if student.desktop_id is None:
            raise _Missed(N_("They have no seat in the class just now."))
        try:
            async with self.gateway.visit(
                self.teacher, student.desktop_id, teachers=True, linger=0, shown=False
            ) as visit:
                try:
                    yield await GuestFiles.of(visit)
                except BookablesError as error:
                    raise _Missed(str(error)) from error
        except (Forbidden, NotFound):
            raise _Missed(N_("Your access to their desktop has ended.")) from None
        except BookablesError as error:
            raise _Missed(str(error)) from error
        except TimeoutError:
            raise _Missed(Message("transfer.too_slow", minutes=COPY_SECONDS // 60)) from None
        except _Missed:
            raise
        except Exception as error:
            log.exception("The files of desktop %d could not be reached", student.desktop_id)
            raise _Missed(N_("Something went wrong. The server's log has the details.")) from error

    async def _log(self, student: Student, path: str) -> None:
        await self.gateway.write(
            partial(transfers.log_for_student, self.transfer_id, student, path)
        )


@dataclass
class HandOut(_Transfer):
    content: Spool

    async def run(self) -> None:
        with self._recording_end():
            await self._for_each(self._serve)

    async def _serve(self, student: Student) -> Result:
        async with self._files_of(student) as files, self._turns, asyncio.timeout(COPY_SECONDS):
            for number in range(1, _NAMES_TRIED + 1):
                path = numbered(self.path, number)
                target = await files.resolve(path.encode())
                found = await files.find(target, follow=False)
                if found and not await self._is_same(files, found):
                    continue
                if not found:
                    size = self.content.size
                    await file_transfers.upload(files, target, size, self.content.blocks(0, size))
                    await self._log(student, path)
                if path == self.path:
                    return Result(Outcome.DONE, N_("Already had it.") if found else "")
                return _result(Outcome.NOTED, Message("transfer.renamed", name=last_part(target)))
        raise _Missed(Message("transfer.names_taken", most=_NAMES_TRIED))

    async def _is_same(self, files: GuestFiles, entry: Entry) -> bool:
        if entry.kind is not Kind.FILE or entry.size != self.content.size:
            return False
        offset = 0
        with suppress(Forbidden):
            async with file_transfers.reading(files, entry) as blocks:
                async for block in blocks:
                    if block != await self.content.read(offset, len(block)):
                        return False
                    offset += len(block)
            return True
        return False


@dataclass
class Collection(_Transfer):
    archive: Archive
    spool_folder: Path
    now: datetime
    _writing: asyncio.Lock = field(init=False, default_factory=asyncio.Lock)
    # Each student's folder, and the reason for each path in it that was left out.
    _left_out: dict[Student, tuple[bytes, dict[bytes, str]]] = field(
        init=False, default_factory=dict
    )

    async def run(self) -> None:
        with self._recording_end():
            report = self.archive.new_path("", translate(REPORT_NAME).encode())
            results = await self._for_each(self._serve)
            self.archive.add_text(report, self._report(results), self.now.timestamp())
            await self.archive.finish()

    async def _serve(self, student: Student) -> Result:
        # The visit ends before anything is archived, since its end could cut a file short.
        async with AsyncExitStack() as until_archived:
            async with self._files_of(student) as files:
                tree = await self._tree_in(files)
                await until_archived.enter_async_context(self._turns)
                spool = until_archived.enter_context(spool_in(self.spool_folder))
                await self._log(student, self.path)
                left_out = archives.left_out_of(tree)
                async with asyncio.timeout(COPY_SECONDS):
                    copies = await _copy(files, tree, spool, left_out)
            async with self._writing:
                await self._add(student, tree, spool, copies)
        size = size_in_words(sum(entry.size for entry, _start in copies.values()))
        detail = Message("transfer.collected", count=len(copies), size=size)
        if left_out:
            self._left_out[student] = tree.root, left_out
            partly = Message("transfer.left_out", collected=detail, count=len(left_out))
            return _result(Outcome.NOTED, partly)
        return (
            _result(Outcome.DONE, detail) if copies else Result(Outcome.NOTED, N_("It is empty."))
        )

    async def _tree_in(self, files: GuestFiles) -> Tree:
        path = await files.resolve(b"")
        for part in self.path.encode().split(b"/"):
            path = posixpath.join(path, part)
            entry, name = await files.find(path, follow=False), last_part(path)
            if entry is None:
                raise _Missed(Message("transfer.missing", name=name))
            if entry.kind is Kind.LINK:
                raise _Missed(Message("transfer.link", name=name))
            if entry.kind is not Kind.FOLDER:
                raise _Missed(Message("transfer.not_a_folder", name=name))
        tree = await files.tree(path, MOST_COLLECTED_ENTRIES)
        _check_size(sum(entry.size for entry in tree.entries if entry.kind is Kind.FILE))
        return tree

    async def _add(
        self, student: Student, tree: Tree, spool: Spool, copies: dict[bytes, tuple[Entry, int]]
    ) -> None:
        top = self.archive.new_path("", _label(student).encode())
        paths = self.archive.lay_out(tree, top)
        await self.archive.add_folder(top, self.now.timestamp())
        for listed in archives.contents_of(tree):
            if listed.kind is Kind.FOLDER:
                await self.archive.add_folder(paths[listed.path], listed.modified)
            elif listed.path in copies:
                entry, start = copies[listed.path]
                blocks = spool.blocks(start, entry.size)
                await self.archive.add_file(paths[entry.path], entry, blocks)

    def _report(self, results: list[Result]) -> list[str]:
        lines = [
            _(
                "“%(folder)s”, collected on %(day)s at %(time)s (%(zone)s)",
                folder=self.path,
                day=f"{self.now:%Y-%m-%d}",
                time=f"{self.now:%H:%M}",
                zone=self.now.tzinfo,
            )
        ]
        for heading, missed in (
            (pgettext("collection", "Missed"), True),
            (pgettext("collection", "Collected"), False),
        ):
            pairs = zip(self.students, results, strict=True)
            chosen = [pair for pair in pairs if (pair[1].outcome is Outcome.MISSED) == missed]
            lines += ["", f"{heading}: {len(chosen)}"]
            for student, result in chosen:
                lines.append(f"  {_label(student)}: {detail_of(vars(result))}")
                if left_out := self._left_out.get(student):
                    lines += [f"    {line}" for line in archives.lines_about(*left_out)]
        return lines


class _Missed(Exception):
    """Why one student could not be served. The others still are."""

    def __init__(self, reason: str | Message) -> None:
        self.result = _result(Outcome.MISSED, reason)


@dataclass(frozen=True)
class _WordedResult(Result):
    """A result whose detail has values in it. Its stored `Message` lets it be translated."""

    message: Any = None


def detail_of(result: Mapping[str, Any]) -> str:
    """Returns the detail of a student's stored result, in the reader's language."""
    if message := result.get("message"):
        return wording.word(from_json(message), UTC)
    return translate(in_readers_words(result.get("detail", ""), SSH_PORT))


def _result(outcome: Outcome, detail: str | Message) -> Result:
    if isinstance(detail, str):
        return Result(outcome, detail)
    return _WordedResult(outcome, wording.word(detail, UTC), to_json(detail))


async def _copy(
    files: GuestFiles, tree: Tree, spool: Spool, left_out: dict[bytes, str]
) -> dict[bytes, tuple[Entry, int]]:
    """Returns each copied file with its offset in the spool, and adds the others to `left_out`."""
    copies = {}
    for listed in archives.contents_of(tree):
        if listed.kind is not Kind.FILE:
            continue
        try:
            # The student may have saved the file again since it was listed.
            entry, start = await files.entry(listed.path, follow=False), spool.size
            _check_size(start + entry.size)
            async with file_transfers.reading(files, entry) as blocks:
                await spool.append(blocks)
            copies[entry.path] = entry, start
        except (Conflict, Forbidden, NotFound) as error:
            left_out[listed.path] = str(error)
    return copies


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise Conflict(
            f"The folder holds {size_in_words(size)}. The limit is {size_in_words(MOST_BYTES)}."
        )


def _label(student: Student) -> str:
    named = student.name != student.username
    return shown((f"{student.name} ({student.username})" if named else student.name).encode())


@contextmanager
def _as_server_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unreachable(
            _("The site's server could not store it: %(error)s.", error=error.strerror)
        ) from error
