"""The parts of `bookables install` that need no systemd. The lab's deployment test has all."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from bookables.cli import bookables
from bookables.errors import SetupError
from bookables.services.admin.install import environment, proxy, shipped
from hypervisor.install import changes, node
from hypervisor.install.changes import Changes, InstallError


class Computer:
    """A folder with one file of settings, in which each run of `install` is a new `Changes`."""

    def __init__(self, folder):
        self.file, self.record = folder / "etc" / "unit", folder / "record"

    def run(self, *, dry_run=False, overwrite=False):
        self.said = []
        return Changes(self.said.append, dry_run=dry_run, overwrite=overwrite, record=self.record)

    def offer(self, text, mode=0o644, **options):
        self.run(**options).offer(self.file, text.encode(), mode)

    def files(self):
        return {path.name: path.read_text() for path in self.file.parent.glob("*")}


@pytest.fixture
def computer(tmp_path):
    return Computer(tmp_path)


@pytest.fixture
def key(tmp_path):
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    return tmp_path / "key.pub"


def install(*arguments):
    words = ["install", *map(str, arguments)]
    return CliRunner().invoke(bookables, words, catch_exceptions=False)


def test_a_file_is_written_once_and_follows_new_releases(computer):
    computer.offer("one", 0o440)
    assert (computer.files(), computer.file.stat().st_mode & 0o777) == ({"unit": "one"}, 0o440)
    computer.offer("one")
    assert computer.said == []
    computer.offer("two")
    assert computer.files() == {"unit": "two"}


def test_an_edited_file_is_kept_and_a_new_release_goes_beside_it(computer):
    computer.offer("one")
    computer.file.write_text("mine")

    computer.offer("one")
    assert (computer.files(), "you have edited" in computer.said[0]) == ({"unit": "mine"}, True)
    for _ in range(2):
        computer.offer("two")
        assert computer.files() == {"unit": "mine", "unit.new": "two"}


def test_a_file_that_was_installed_by_hand_counts_as_edited(computer):
    computer.file.parent.mkdir()
    computer.file.write_text("mine")

    for _ in range(2):
        computer.offer("one")
        assert computer.files() == {"unit": "mine", "unit.new": "one"}


def test_overwriting_keeps_every_edited_version(computer):
    computer.offer("one")
    for edit in ("first", "second"):
        computer.file.write_text(edit)
        computer.offer("one", overwrite=True)

    assert computer.files() == {"unit": "one", "unit.old": "first", "unit.old.old": "second"}


def test_a_dry_run_shows_the_difference_and_changes_nothing(computer):
    computer.offer("same\none\n")
    record = computer.record.read_text()

    computer.offer("same\ntwo\n", dry_run=True)

    assert computer.said[0] == f"Would update {computer.file}"
    assert [line.strip() for line in computer.said[2:]] == ["-one", "+two"]
    assert (computer.files(), computer.record.read_text()) == ({"unit": "same\none\n"}, record)


def test_a_command_is_repeated_until_it_succeeds_and_again_when_its_inputs_change(
    computer, tmp_path
):
    log = tmp_path / "later" / "log"

    def reload(inputs, **options):
        command = ("sh", "-c", f"echo {inputs} >>{log}")
        computer.run(**options).do_if_changed("key", inputs.encode(), "reload", command)

    with pytest.raises(InstallError, match="failed"):
        reload("a")
    log.parent.mkdir()
    reload("a", dry_run=True)
    for inputs in "aab":
        reload(inputs)

    assert log.read_text().split() == ["a", "b"]


def test_a_damaged_record_is_named(computer):
    computer.record.write_text("[1")
    with pytest.raises(InstallError, match="record is damaged"):
        computer.run()


def test_settings_are_read_as_systemd_reads_them():
    text = (
        "#OFF=1\n; OFF=2\nnonsense\nURL=postgresql://u:p$w#d@db/x?a=1&b=2\n  SPACED = a b  \r\n"
        'SINGLE=\'a\\b "c"\'\nDOUBLE="a\\"b\\n"\nJOINED=a\\\nb\nEMPTY=\nTWICE=1\nTWICE=2'
    )
    assert environment.parse(text) == {
        "URL": "postgresql://u:p$w#d@db/x?a=1&b=2",
        "SPACED": "a b",
        "SINGLE": 'a\\b "c"',
        "DOUBLE": 'a"b\\n',
        "JOINED": "ab",
        "EMPTY": "",
        "TWICE": "2",
    }


def test_nginx_serves_web_apps_only_once_they_have_a_domain():
    def names(domain):
        lines = proxy.configuration("gpu.campus.test", domain).splitlines()
        return [line.split()[1] for line in lines if "server_name" in line]

    assert names(None) == ["gpu.campus.test;"]
    assert names("apps.test") == ["gpu.campus.test;", "*.apps.test;"]


def test_paused_units_wait_for_the_boot_unit_unless_it_waits_for_them():
    paused = ["telegraf.service", "nvidia-persistenced.service", "probe.timer"]

    lines = node.ordering(shipped("bookables-cards.service"), paused).decode().splitlines()

    assert lines[1:] == ["[Unit]", "Before=telegraf.service", "Before=probe.timer"]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["server", "--dry-run", "https://gpu.test"], "not a host name"),
        (["server", "--dry-run", "a; root /"], "not a host name"),
        (["node", "--print", "--pause", "a\nExecStart=b"], "not the name of a systemd unit"),
        (["node", "--print", "--pause=--all"], "not the name of a systemd unit"),
        (["node", "--dry-run", "--", "-oProxyCommand=x"], "not of the form"),
        (["node", "--dry-run", "root@127.0.0.1:99999"], "not of the form"),
    ],
)
def test_bad_names_are_refused(key, arguments, error):
    command, *rest = arguments
    with pytest.raises(SetupError, match=error):
        install(command, *(["--key", key] if command == "node" else []), *rest)


def test_only_one_public_key_is_taken_as_the_sites(key, tmp_path):
    (tmp_path / "two").write_text(key.read_text() * 2)
    (tmp_path / "empty").touch()
    for name in ("key", "two", "empty"):
        with pytest.raises(SetupError, match="does not hold one public SSH key"):
            install("node", "--print", "--key", tmp_path / name)


def test_the_nodes_script_runs_with_nothing_but_python(key, tmp_path):
    script = install("node", "--print", "--dry-run", "--key", key, "--pause", "no-such").stdout
    bare_python = [sys.executable, "-I", "-S"]

    done = subprocess.run(bare_python, input=script, capture_output=True, text=True, cwd=tmp_path)

    # Which of its checks stops it depends on the computer, but no computer has that unit.
    assert (done.returncode, done.stderr[:7], done.stdout) == (1, "Error: ", "")
    for module in (changes, node):
        ast.parse(Path(module.__file__).read_text(), feature_version=(3, 9))
