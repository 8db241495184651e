from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from bookables.core.spans import MINUTE, Span, levels

ZERO = datetime(2027, 1, 1, tzinfo=UTC)

spans = st.builds(
    lambda start, length: Span(ZERO + start * MINUTE, ZERO + (start + length) * MINUTE),
    st.integers(0, 30),
    st.integers(1, 15),
)


@given(st.lists(st.tuples(spans, st.integers(1, 3)), max_size=8), spans)
def test_levels_agree_with_counting_each_minute(loads, window):
    minutes = [window.start + n * MINUTE for n in range(int(window.minutes))]
    counted = [sum(n for span, n in loads if span.start <= m < span.end) for m in minutes]

    steps = list(levels(loads, window))

    assert [level for span, level in steps for _ in range(int(span.minutes))] == counted
