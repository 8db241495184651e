from datetime import UTC, datetime, timedelta

import pytest

from bookables.core.priorities import RuleTerms, applicable_rule, forbid_time_problem
from bookables.core.sharing import EVERYONE, Person, Role, Share, ShareKind

NOW = datetime(2027, 1, 1, tzinfo=UTC)
PERSON = Person(7, Role.USER, category_id=2, group_ids=frozenset({3}))
FROM_LEAST_SPECIFIC = [
    EVERYONE,
    Share(ShareKind.ROLE, Role.USER),
    Share(ShareKind.CATEGORY, 2),
    Share(ShareKind.GROUP, 3),
    Share(ShareKind.USER, 7),
]


def rule(number, priority, *shares, family="default"):
    return RuleTerms(number, f"rule {number}", family, priority, 180, 120, 10, shares=shares)


def winner(*rules, family="default"):
    found = applicable_rule(rules, family, PERSON, NOW)
    return found and found.id


def test_the_highest_priority_beats_a_more_specific_share():
    assert winner(rule(1, 100, Share(ShareKind.USER, 7)), rule(2, 101, EVERYONE)) == 2


@pytest.mark.parametrize("rank", range(4))
def test_a_tie_goes_to_the_more_specific_share(rank):
    wider, narrower = FROM_LEAST_SPECIFIC[rank : rank + 2]
    assert winner(rule(1, 5, wider), rule(2, 5, narrower)) == 2


def test_then_to_the_older_rule():
    assert winner(rule(2, 5, EVERYONE), rule(1, 5, EVERYONE)) == 1


def test_the_default_family_is_tried_only_when_the_named_one_has_no_match():
    default = rule(1, 999, EVERYONE)
    assert winner(default, rule(2, 1, EVERYONE, family="big"), family="big") == 2
    assert winner(default, rule(2, 1, Share(ShareKind.USER, 8), family="big"), family="big") == 1
    assert winner(rule(2, 1, EVERYONE, family="big")) is None


def test_an_empty_or_expired_share_lets_nobody_in():
    assert winner(rule(1, 5), rule(2, 5, Share(ShareKind.USER, 7, NOW))) is None
    assert winner(rule(2, 5, Share(ShareKind.USER, 7, NOW + timedelta(seconds=1)))) == 2


@pytest.mark.parametrize(
    ("forbid_time", "max_time", "allowed"), [(29, 5, False), (30, 29, True), (30, 30, False)]
)
def test_forbid_time_must_be_30_and_longer_than_max_time(forbid_time, max_time, allowed):
    assert (forbid_time_problem(forbid_time, max_time, allow_short_notice=False) is None) == allowed
    assert forbid_time_problem(forbid_time, max_time, allow_short_notice=True) is None
