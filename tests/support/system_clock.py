"""Stands in for a step of the computer's own clock, which moves the real time too."""

from datetime import UTC, datetime, timedelta

from bookables import clock

FILE_NAME = "system-clock"


def _offset(home):
    file = home / FILE_NAME
    return timedelta(seconds=float(file.read_text()) if file.exists() else 0)


def install(home, assign=setattr):
    """Makes this process's real time follow `move`. The site's time is not affected."""
    assign(clock, "real_now", lambda: datetime.now(UTC) + _offset(home))


def move(site, step):
    """Moves the real time of the processes that have called `install`, and the site's time."""
    home = site.settings.home
    (draft := home / f"{FILE_NAME}.new").write_text(str((_offset(home) + step).total_seconds()))
    draft.replace(home / FILE_NAME)
    site.advance(step.total_seconds())
