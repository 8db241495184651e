"""Lets the `selftest` command run its own tasks while the site has no workers."""

from bookables.jobs.job import run_claim
from bookables.models.tasks import TaskKind
from bookables.services.monitoring import site_health
from bookables.services.scheduler import dispatch


def workers_take_tasks() -> bool:
    return all(problem.part == "libvirt" for problem in site_health.problems())


def run_due_tasks(node_id: int) -> None:
    """Runs the node's self-test as a worker would, until it has to wait. No other task is run."""
    if claim := dispatch.claim_only(TaskKind.SELF_TEST, node_id):
        run_claim(claim, claim_more=False)
