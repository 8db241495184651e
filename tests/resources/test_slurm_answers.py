"""Answers that Debian's Slurm cannot give, written from the documented formats."""

import json

import pytest

from hypervisor.clusters import slurm


@pytest.mark.parametrize(
    ("gres", "groups"),
    [
        ("", []),
        ("gpu:8(S:0-3)", [(None, 8, {})]),
        ("gpu:(null):4(IDX:0-3)", [(None, 4, {})]),
        ("gpu:h100:2,gpu:h200:4", [("h100", 2, {}), ("h200", 4, {})]),
        ("tmpsize:7T,gpu:l40s:2(S:0,2),gpu:l40s:2(S:1)", [("l40s", 4, {})]),
        ("gpu:nvidia_h100_80gb_hbm3_1g.10gb:7(S:1)", [(None, None, {"MIG 1g.10gb": 7})]),
        ("gpu:a40:1,mps:a40:1K", [("a40", 1, {"MPS shares": 1024})]),
    ],
)
def test_gres(gres, groups):
    assert [(g.model, g.cards, g.slices) for g in slurm.parse_gres(gres)] == groups


def test_newer_json_has_lists_of_states_and_wrapped_numbers():
    started = {"slurmd_start_time": {"set": True, "infinite": False, "number": 1700000000}}
    nodes = [
        {"name": "a", "state": ["IDLE", "DRAIN", "NOT_RESPONDING"], "gres": "gpu:2", **started},
        {"name": "b", "state": ["IDLE"], "gres": "", "real_memory": {"set": False, "number": 0}},
        {"name": "c", "state": ["IDLE"], "gres": "", **started},
        {"name": "d", "state": ["IDLE"], "gres": "gpu:many", **started},
    ]
    found = slurm.parse_json(json.dumps({"nodes": nodes, "errors": []})).nodes
    assert [report.cards for report in found.values()] == [2, None, 0, None]
    assert (found["a"].closed, found["a"].silent, found["b"].memory_mib) == ("Drain", True, None)


@pytest.mark.parametrize("text", ['{"nodes": [], "errors": [{}]}', '{"sinfo": []}', "[]", "usage"])
def test_anything_else_is_not_an_empty_cluster(text):
    assert slurm.parse_json(text) is None
