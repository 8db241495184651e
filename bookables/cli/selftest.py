"""The `selftest` command."""

import json
import signal
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import click
from flask import current_app
from flask.ctx import AppContext

from bookables.cli import selftest_table
from bookables.cli.common import open_site, print_to_stderr
from bookables.db import db, stop_reading
from bookables.errors import Conflict, NotFound, SetupError
from bookables.jobs import self_test as own_worker
from bookables.jobs.stopping import stop_on
from bookables.models.hardware import Node
from bookables.models.self_tests import Outcome, SelfTest
from bookables.services.admin import doctor
from bookables.services.hardware import catalog
from bookables.services.resources import bundles, self_test_results, self_tests
from bookables.settings import Settings

POLL_SECONDS = 0.25
# A node that stops answering is waited for this long. After that, cleaning up is left to a worker.
UNREACHABLE_SECONDS = 120
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@click.command()
@click.argument("node")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@click.option(
    "--bundle",
    type=click.Path(path_type=Path, dir_okay=False, writable=True, readable=False),
    help="Also save the results, and what the node's tools say, without secrets, as JSON.",
)
@click.option("--no-test", is_flag=True, help="Only save the bundle. No card is touched.")
def selftest(node: str, yes: bool, bundle: Path | None, no_test: bool) -> None:
    """Try each enabled profile of a node's idle cards in a tiny guest."""
    if no_test and not bundle:
        raise click.UsageError("--no-test needs --bundle FILE.")
    if bundle and not bundle.parent.is_dir():
        raise click.UsageError(f"There is no folder {bundle.parent}.")
    settings = Settings.from_environment()
    if missing := doctor.missing_site(settings):
        raise SetupError(f"There is no site in {settings.home}. {missing.fix}")
    with open_site(settings):
        found, test, failure = _find(node), None, None
        if not no_test:
            try:
                test = _continued(found) or _start(found, yes=yes)
                _follow(test)
            except Conflict as refusal:
                failure = f"Error: {refusal}"
        if test:
            selftest_table.print_results(test)
            failure = failure or _failure_of(test)
        if bundle:
            empty = _save(bundle, found, test)
            failure = failure or empty
    if failure:
        sys.exit(failure)


def _find(name: str) -> Node:
    if node := catalog.find_node(name):
        return node
    names = ", ".join(node.name for node in catalog.all_nodes(cards=False))
    raise NotFound(f"There is no node named {name}. The site has: {names or 'none'}.")


def _continued(node: Node) -> SelfTest | None:
    if test := self_tests.running(node):
        print_to_stderr(f"A self-test of {node.name} is already under way. Following that one.")
    return test


def _start(node: Node, *, yes: bool) -> SelfTest:
    """Reads the node afresh, says what would be tested, and starts the test once that is agreed."""
    self_tests.read_node(node)
    candidates = self_tests.candidates(node)
    idle = [each.card.id for each in candidates if not each.why_skipped]
    if idle and not node.error:
        for each in candidates:
            what = f"skipped. {each.why_skipped}" if each.why_skipped else ", ".join(each.profiles)
            print_to_stderr(f"{each.card.label}: {what}")
        print_to_stderr(self_tests.WARNING)
        stop_reading()
        if not (yes or sys.stdin.isatty()):
            raise Conflict("There is no terminal to ask in. Add --yes to test without asking.")
        if not yes:
            click.confirm("Start?", abort=True, err=True)
    return self_tests.start(None, node, idle)


def _follow(test: SelfTest) -> None:
    """Prints the test's progress until it ends, and runs it here whenever no worker would."""
    stopping, progress = stop_on(*_SIGNALS), selftest_table.Progress()
    job: Future[None] | None = None
    with ThreadPoolExecutor(1) as pool:
        while test.finished_at is None and self_tests.pending_tasks(test.node_id):
            _stop_if_asked(test, stopping)
            progress.show(test)
            if test.node.error:
                _wait_for_node(test, stopping)
            elif (job is None or job.done()) and not own_worker.workers_take_tasks():
                if job:
                    job.result()
                else:
                    print_to_stderr("No workers are running, so this command does the work itself.")
                job = pool.submit(_work, current_app.app_context(), test.node_id)
            stop_reading()
            time.sleep(POLL_SECONDS)
            db.session.expire_all()


def _wait_for_node(test: SelfTest, stopping: threading.Event) -> None:
    """Returns once the node answers again. If it does not, this stops the test and raises."""
    node, deadline = test.node, time.monotonic() + UNREACHABLE_SECONDS
    print_to_stderr(f"Waiting for {node.name}, which is not answering. {node.error}")
    stop_reading()
    while time.monotonic() < deadline and not stopping.wait(2):
        self_tests.read_node(node)
        answers = node.error is None
        stop_reading()
        if answers:
            return
    self_tests.stop(None, node)
    raise Conflict(
        f"{node.name} is still not answering. The card's block ends by itself. A worker, or this "
        "command, cleans the card up once the node answers."
    )


def _work(context: AppContext, node_id: int) -> None:
    with context:
        own_worker.run_due_tasks(node_id)


def _stop_if_asked(test: SelfTest, stopping: threading.Event) -> None:
    if stopping.is_set() and self_tests.running(test.node):
        stopping.clear()
        self_tests.stop(None, test.node)
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        print_to_stderr("Stopping, and cleaning up. Press Ctrl-C again to leave that to a worker.")


def _failure_of(test: SelfTest) -> str | None:
    outcome = self_test_results.outcome_of(test)
    if outcome is Outcome.FAILED:
        return "The self-test failed. docs/selftest.md has the fix for each failure."
    if outcome is Outcome.PASSED:
        return None
    return "The self-test was stopped." if test.stopped else "No profile was tested to its end."


def _save(file: Path, node: Node, test: SelfTest | None) -> str | None:
    """Saves the bundle. Returns a failure if the node's part of it is missing."""
    bundle = bundles.make(node, test)
    file.write_text(json.dumps(bundle, indent=1) + "\n")
    click.echo(f"Wrote {file}. Secrets have been removed, but read it before you share it.")
    if bundle["problem"]:
        print_to_stderr(f"It has nothing from the node's tools. {bundle['problem']}")
    return None if bundle["host"] or test else "The bundle is empty."
