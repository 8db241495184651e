"""The helper's parsers, its checks of a request, and the file that is installed on hosts."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypervisor import helper_build
from hypervisor.errors import HelperMissing, HostError, OutcomeUnknown
from hypervisor.helper import parsing, protocol, verbs
from hypervisor.helper.host_os import RealHostOS
from hypervisor.helper_client import FEATURES, HelperClient, client_for
from hypervisor.model import HostConfig
from tests.support.standin import tools
from tests.support.standin.cards import A100, L40S, Card, Type


def smi_output(card, *words):
    return tools.nvidia_smi([card], [*words, "-i", card.address])[1]


def busy_a100():
    card = Card(A100, mig_pending=True)
    card.add_instance(14, 4)
    card.add_instance(19, 0)
    return card


SAMPLES = {
    parsing.supported_types: smi_output(Card(L40S), "vgpu", "-s", "-v"),
    parsing.placements: smi_output(busy_a100(), "mig", "-lgipp"),
    parsing.instances: smi_output(busy_a100(), "mig", "-lgi"),
    parsing.gpus: tools.nvidia_smi([Card(A100)], [f"--query-gpu={parsing.GPU_FIELDS}"])[1],
    parsing.creatable_ids: "ID    : vGPU Name\n557   : NVIDIA A40-1Q\n",
    parsing.xids: "NVRM: Xid (0000:3b:00): 79, GPU has fallen off the bus",
}
NAMES = st.from_regex(r"[A-Z][A-Za-z0-9 ]{0,20}-[0-9]{1,2}[ABCQ]", fullmatch=True)


@pytest.mark.parametrize("parse", SAMPLES, ids=lambda parse: parse.__name__)
@given(data=st.data())
def test_damaged_output_is_read_or_refused_and_never_gives_zero_seats(parse, data):
    text = SAMPLES[parse]
    assert parse(text)
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, len(text)))

    with suppress(protocol.UnexpectedOutput):
        found = parse(text[:start] + data.draw(st.text(max_size=20)) + text[end:])
        assert all(kind.seats for kind in found if isinstance(kind, protocol.VgpuType))


@pytest.mark.parametrize("parse", [parsing.supported_types, parsing.placements, parsing.instances])
@given(text=st.text())
def test_noise_is_never_read_as_an_empty_list(parse, text):
    with pytest.raises(protocol.UnexpectedOutput):
        parse(text)


@given(
    number=st.integers(1, 9999),
    name=NAMES,
    gib=st.integers(1, 200),
    most=st.integers(1, 48),
    starts=st.lists(st.integers(0, 95), max_size=9),
    backing=st.none() | st.integers(0, 70),
)
def test_any_type_is_read_back(number, name, gib, most, starts, backing):
    kind = Type(number, f"NVIDIA {name}", gib, most, tuple(starts), backing)
    card = Card(replace(L40S, types=(kind,)), mig_pending=backing is not None)

    (read,) = parsing.supported_types(smi_output(card, "vgpu", "-s", "-v"))

    assert (read.id, read.name, read.vram_mib, read.seats) == (str(number), name, gib * 1024, most)
    assert (read.starts, read.instance_profile) == (starts, backing)


@given(rows=st.dictionaries(st.integers(1, 9999), NAMES, max_size=5))
def test_creatable_types_are_read_in_either_layout(rows):
    with_header = "".join(f"\n{key:<6}: NVIDIA {name}" for key, name in rows.items())
    reversed_columns = "\n".join(f"NVIDIA {name} {key}" for key, name in rows.items())

    assert parsing.creatable_ids(f"ID    : vGPU Name{with_header}") == set(map(str, rows))
    assert parsing.creatable_ids(reversed_columns) == set(map(str, rows))


def test_a_card_outside_pci_domain_0_is_found_beside_one_that_is_lost():
    row = f"GPU-{uuid4()}, 00010000:3B:00.0, 46068, [N/A], [N/A], 550.1, NVIDIA L40S"

    assert list(parsing.gpus(f"Unable to determine the device handle\n{row}")) == ["10000:3b:00.0"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"verb": "reset"}, "The verbs are"),
        ({"protocol": 0}, "speaks protocol"),
        ({"force": True}, "takes"),
        ({"id": "not-a-uuid"}, "id is not valid"),
        ({"card": "a/b"}, "card is not valid"),
        ({"profile": "two\nlines"}, "profile is not valid"),
        ({"slot": True}, "slot is not valid"),
        ({"scheduler": ["equal_share"]}, "scheduler is not valid"),
        ({"avoid": [7]}, "avoid is not valid"),
    ],
)
def test_a_bad_request_is_refused(change, message):
    order = vars(protocol.CreateRequest("site", str(uuid4()), "GPU-1", "A40-4Q"))
    request = {"protocol": protocol.PROTOCOL, "verb": "create", **order}
    assert verbs.parse(json.dumps(request).encode()) == ("create", order)

    with pytest.raises(protocol.BadRequest, match=message):
        verbs.parse(json.dumps(request | change).encode())


def test_the_packed_helper_runs_with_no_installed_package(tmp_path):
    (program := tmp_path / "helper").write_bytes(helper_build.build())
    bare = (sys.executable, "-I", "-S", str(program))

    version = HelperClient(bare).call("version")
    assert (version["protocol"], version["build"]) == (protocol.PROTOCOL, helper_build.build_id())
    noise = subprocess.run(bare, input=b"\xff[[", capture_output=True)
    assert (noise.returncode, json.loads(noise.stdout)["error"], noise.stderr) == (
        1,
        "invalid",
        b"",
    )


def test_todays_helper_has_exactly_the_verbs_for_which_the_site_names_a_feature():
    with pytest.raises(protocol.BadRequest) as refusal:
        verbs.parse(json.dumps({"protocol": protocol.PROTOCOL, "verb": ""}).encode())

    assert str(refusal.value) == f"The verbs are: {', '.join(FEATURES)}."


def test_a_call_that_is_not_answered_in_time_has_an_unknown_outcome(monkeypatch):
    monkeypatch.setitem(protocol.TIME_LIMITS, "version", -11.9)

    with pytest.raises(OutcomeUnknown):
        HelperClient(("sleep", "30")).call("version")


def test_a_missing_helper_is_told_from_a_failing_one():
    with pytest.raises(HelperMissing):
        HelperClient(("sh", "-c", "exit 127")).call("version")
    with pytest.raises(HostError, match="SSH to the host failed: Host key"):
        HelperClient(("sh", "-c", "echo Host key unknown >&2; exit 255")).open_console(str(uuid4()))


def test_the_helper_is_reached_as_libvirt_is_with_host_keys_checked(tmp_path):
    config = HostConfig("n", "qemu+ssh://ops@gpu-1:2222/system?keyfile=/k", tmp_path, "s", None)

    command = " ".join(client_for(config).command)

    assert "StrictHostKeyChecking=yes" in command
    assert "-i /k -p 2222 -l ops -- gpu-1 " in command
    assert client_for(replace(config, helper="none")) is None
    with pytest.raises(HostError, match="Host keys must be checked"):
        client_for(replace(config, uri="qemu+ssh://gpu-1/system?no_verify=1"))


def test_the_process_that_has_a_file_open_is_found(tmp_path):
    path = tmp_path / "group"
    with path.open("w"):
        assert "process" in RealHostOS().process_using([str(path)])
    assert RealHostOS().process_using([str(path)]) is None


def test_a_busy_helper_is_told_from_one_that_is_stuck(tmp_path):
    host_os = RealHostOS(tmp_path / "lock", lock_wait_seconds=0)
    with host_os.lock():
        with pytest.raises(protocol.Busy), host_os.lock():
            pass
        os.utime(tmp_path / "lock", (0, 0))
        with pytest.raises(protocol.HelperError, match="state D"), host_os.lock():
            pass
