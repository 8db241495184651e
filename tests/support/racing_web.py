"""`bookables`, with a pause between checking and writing that makes any race certain.

With --unlocked, the write lock is also removed, to show that the race test can fail.
"""

import sys
import time
from contextlib import nullcontext

from bookables import db
from bookables.cli import main
from bookables.services.bookings import seat_reservation

judge = seat_reservation.arrange_without_search


def judge_slowly(*arguments, **options):
    verdict = judge(*arguments, **options)
    time.sleep(0.15)
    return verdict


if __name__ == "__main__":
    seat_reservation.arrange_without_search = judge_slowly
    if sys.argv[1] == "--unlocked":
        del sys.argv[1]
        db.take_write_lock = lambda connection: None
        db.take_turn = nullcontext
        db.SQLITE_BEGIN_WRITING = "BEGIN"
    main()
