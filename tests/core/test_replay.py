"""Replay's input, and its placements against the independent checker."""

import tracemalloc
from dataclasses import replace

import pytest
from click.testing import CliRunner

from benchmarks.workloads import MIXES, SEATS, ByCount, generate, with_research_floating
from bookables.cli.replay import replay
from bookables.errors import BadFile
from bookables.services.capacity.replay import BadReplay, Replay, read_cards, read_requests
from tests.support.seat_checker import Gpu, Promise, Use, broken_promises, faults

HEADER = "id,profile,seats,start,end\n"
ROW = "1,A40-4Q,3,2030-01-07T08:00Z,2030-01-07T10:00Z\n"


def test_a_crowded_day_is_placed_legally_repeatably_and_almost_by_count():
    cards = 24
    week = generate(replace(MIXES["campus"], students=100), cards, seed=3)
    requests = [request for request in week if request.span.start.weekday() == 1]
    runs = [Replay(read_cards([f"NVIDIA A40={cards}"]), requests) for _ in range(2)]
    count, unexplained, refused = ByCount(cards, requests, SEATS), 0, 0
    for request in requests:
        runs[1].decide(request)
        if runs[0].decide(request):
            count.add(request)
        else:
            refused, unexplained = refused + 1, unexplained + count.fits(request)

    assert refused > 50
    assert unexplained <= 0.02 * len(requests)
    placed = list(zip(requests, runs[0].placements(), strict=True))
    assert runs[0].placements() == runs[1].placements()
    assert all(seats.total() in (0, request.seats) for request, seats in placed)
    gpu = Gpu(0, {profile: (seats, "vgpu", 1, ()) for profile, seats in SEATS.items()})
    for card in range(cards):
        uses = [
            Use(r.profile, r.span.start.timestamp(), r.span.end.timestamp(), [(card, None)] * n)
            for r, seats in placed
            if (n := seats[card])
        ]
        assert list(faults({card: gpu}, uses)) == []


def test_a_floating_week_is_placed_legally_and_serves_more():
    fixed = generate(MIXES["campus"], 3, seed=5)
    requests, cards = with_research_floating(fixed), read_cards(["NVIDIA A40=3"])
    plain, run = Replay(cards, fixed), Replay(cards, requests)
    served = [sum(map(plain.decide, fixed)), sum(map(run.decide, requests))]
    run.advance()

    uses, promises = [], {}
    for request, seats, span in zip(requests, run.placements(), run.spans(), strict=True):
        if span:
            times = [t.timestamp() for t in (request.span.start, request.window.end)]
            lies = [span.start.timestamp(), span.end.timestamp()]
            promises[request.id] = Promise(*times, request.span.length.total_seconds(), *lies)
            uses += [Use(request.profile, *lies, [(card, None)] * n) for card, n in seats.items()]
    gpu = Gpu(0, {profile: (seats, "vgpu", 1, ()) for profile, seats in SEATS.items()})
    assert [*faults(dict.fromkeys(range(3), gpu), uses), *broken_promises({}, promises)] == []
    assert served[1] > served[0]


def test_only_a_file_with_finish_by_gets_the_column_of_starts(tmp_path):
    def output(text):
        (path := tmp_path / "requests.csv").write_text(text)
        return CliRunner().invoke(replay, [str(path), "--cards", "NVIDIA A40=1"]).stdout.split()

    asked = "A40-48Q,1,2030-01-07T08:00Z,2030-01-07T08:50Z"
    deadlines = ["2030-01-07T10:30Z", "2030-01-07T10:30Z", "", "2030-01-07T08:50Z"]
    rows = "".join(f"{n},{asked},{deadline}\n" for n, deadline in enumerate(deadlines, 1))

    assert output(HEADER + ROW) == ["id,accepted,cards", "1,yes,0:3"]
    assert output(f"{HEADER.strip()},Finish by\n{rows}") == [
        "id,accepted,cards,start",
        "1,yes,0:1,2030-01-07T09:40:00+00:00",
        "2,yes,0:1,2030-01-07T08:50:00+00:00",
        "3,yes,0:1,2030-01-07T08:00:00+00:00",
        "4,no,,",
    ]


@pytest.mark.parametrize(
    "data",
    [
        (HEADER + ROW).replace("\n", "\r\n").encode("utf-8-sig"),
        (HEADER + ROW).replace(",", "\t").encode("utf-16"),
        ("Spring term\n\n" + HEADER.upper() + ",,,,\n" + ROW).replace(",", ";").encode(),
        (HEADER + "1, a40-4q ,3.0,2030-01-07 09:00+01:00,2030-01-07T10:00:00Z").encode(),
    ],
)
def test_files_from_spreadsheets_read_the_same(data):
    assert read_requests(data) == read_requests((HEADER + ROW).encode())


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (ROW, "needs a header"),
        (HEADER + ROW.replace("4Q", "5Q"), "Line 2: no known card has the profile"),
        (HEADER + ROW.replace(",3,", ",0,"), "Line 2: seats must be"),
        (HEADER + ROW.replace("Z", ""), "Line 2: .* is not a time with an offset"),
        (HEADER + ROW.replace("10:00", "08:00"), "Line 2: the end must be after"),
        (HEADER + ROW + ROW, "Line 3: the id “1” is on line 2 too"),
        (
            f"{HEADER.strip()},finish_by\n{ROW.strip()},2030-01-07T09:00Z",
            "Line 2: finish_by cannot",
        ),
        (HEADER + "1,A40-4Q\n", "Line 2: seats is empty"),
    ],
)
def test_a_bad_file_is_named_by_line(text, problem):
    with pytest.raises((BadReplay, BadFile), match=problem):
        read_requests(text.encode())


@pytest.mark.parametrize("text", ["NVIDIA A40", "NVIDIA A40=0", "NVIDIA A40=two", "Voodoo=2"])
def test_bad_cards_are_refused(text):
    with pytest.raises(BadReplay, match="NVIDIA A40"):
        read_cards([text])


def test_a_huge_file_is_refused_without_being_read_whole(tmp_path):
    with (path := tmp_path / "requests.csv").open("wb") as file:
        file.truncate(3 << 30)
    tracemalloc.start()
    try:
        result = CliRunner().invoke(replay, [str(path), "--cards", "NVIDIA A40=1"])
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert "larger than 100 MiB" in str(result.exception)
    assert peak_bytes < 200 << 20
