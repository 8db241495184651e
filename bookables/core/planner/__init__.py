"""The planner finds seats for a request, moving or displacing other bookings if it must.

The rest of the site calls it through `core.placement`. Read `cards` and `board` first: they hold
the planner's working copy of the cards, and define its terms. Then read `seating`, which tries the
other modules in order, from the cheapest to the most expensive:

- `board` takes seats that are free.
- `counting` refuses a request that cannot fit, whatever is moved.
- `moves` makes room by moving a few bookings, one after another.
- `replanning` and `batching` decide afresh which profile each card carries.
- `repacking` and `programs` hand a small part of the problem to an exact solver.

`floating` builds on those, and moves floating bookings to other times in their windows. If that
fails too, `displacing` chooses bookings of lower priority to give up their seats. Every search is
limited by the work done and never by time, so the same input always gives the same answer.
docs/planner.md has more.
"""
