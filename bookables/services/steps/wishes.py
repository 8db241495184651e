"""What owners ask of their desktops."""

from datetime import timedelta

from bookables import clock
from bookables.db import writing
from bookables.models.desktops import Power
from bookables.models.tasks import Task, TaskKind
from bookables.services import agenda, desktops, hosts
from bookables.services.site import get_site
from bookables.services.steps.context import Done, Fail, Skip, Step, Verdict, wait
from bookables.services.steps.opening import power_up


def create_desktop(step: Step) -> Verdict:
    if step.desktop.deleted_at:
        return Skip("The desktop was deleted.")
    step.begin()
    spec = hosts.spec_of(step.desktop)
    step.host.create_desktop(spec)
    with writing():
        desktop = step.desktop
        if desktop.power is Power.UNMADE:
            desktop.power, desktop.power_read_at = Power.STOPPED, clock.real_now()
        desktop.error = None
        agenda.nudge_desktop(desktop.id)
    return Done()


def resize_desktop(step: Step) -> Verdict:
    if step.desktop.deleted_at or step.desktop.power is Power.MISSING:
        return Skip("The desktop no longer exists.")
    if step.desktop.power is Power.UNMADE:
        return wait(2, "Waiting for the desktop to be created.")
    spec = hosts.spec_of(step.desktop)
    step.host.resize_desktop(spec)
    return Done()


def delete_desktop(step: Step) -> Verdict:
    desktop = step.desktop
    if desktops.session_of(desktop):
        return wait(2, "Waiting for its session to end.")
    if desktop.template is None:
        return Done("The adopted domain stays on its host.")
    with writing():
        creation = agenda.pending(
            Task.desktop_id == desktop.id, Task.kind == TaskKind.CREATE_DESKTOP
        )
        agenda.skip(creation, "The desktop was deleted.")
        spec = hosts.spec_of(desktop)
    step.force_off()
    step.host.delete_desktop(spec)
    return Done()


def power_on(step: Step) -> Verdict:
    desktop = step.desktop
    session = desktops.session_of(desktop)
    if desktop.power is Power.UNMADE:
        return wait(2, "Waiting for the desktop to be created.")
    if not (session.is_open if session else desktop.cpu_fallback):
        return Skip("The booking is over.")
    if session and agenda.steps_left(session, TaskKind.ATTACH):
        return wait(1)
    if session is None and step.look().state.is_off:
        step.host.detach(step.domain)
    return power_up(step)


def power_off(step: Step) -> Verdict:
    if step.ask_to_shut_down().state.is_off:
        return Done()
    if clock.now() > step.begin() + timedelta(seconds=get_site().grace_seconds):
        return Fail("The guest did not shut down. Try again, or use Force off.")
    return wait(1, "Shutting down.")


def force_off(step: Step) -> Verdict:
    return Done() if step.force_off().state.is_off else wait(1)
