"""`bookables`, with a pause between checking and writing that makes any race certain.

With --unlocked, the write lock is also removed, to show that the race test can fail.
"""

import sys
import time
from contextlib import nullcontext

from bookables import db
from bookables.cli import main
from bookables.services.bookings import seat_reservation

judge = seat_reservation.without_planning


def judge_slowly(*arguments):
    verdict = judge(*arguments)
    time.sleep(0.15)
    return verdict


if __name__ == "__main__":
    seat_reservation.without_planning = judge_slowly
    if sys.argv[1] == "--unlocked":
        del sys.argv[1]
        db.take_write_lock = lambda connection: None
        db.take_turn = nullcontext
        db.SQLITE_BEGIN_WRITING = "BEGIN"
    main()
