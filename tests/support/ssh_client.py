"""A person's own computer, with OpenSSH's client and a key."""

import html
import os
import re
import shutil
import subprocess

from tests.support.openssh import new_key


def lines_on(page):
    """Returns what each Copy button of a desktop's page copies, by its id."""
    found = re.findall(r'<code id="([\w-]+)">([^<]*)</code>', page)
    return {name: html.unescape(text) for name, text in found}


class Laptop:
    """Its `ssh` and `scp` read `config` in place of ~/.ssh/config, and nothing else of ours."""

    def __init__(self, folder, unused_keys=0):
        folder.mkdir()
        self.folder, self.config = folder, folder / "config"
        files = [folder / f"key-{number}" for number in range(unused_keys + 1)]
        *_, self.public_key = map(new_key, files)
        self.key_file = files[-1]
        settings = [
            *(f"IdentityFile {file}" for file in files),
            "IdentityAgent none",
            f"UserKnownHostsFile {folder}/known_hosts",
            "StrictHostKeyChecking accept-new",
        ]
        self.config.write_text("\n".join(settings) + "\n")
        for name in ("ssh", "scp"):
            wrapper = f'#!/bin/sh\nexec {shutil.which(name)} -F {self.config} "$@"\n'
            (folder / name).write_text(wrapper)
            (folder / name).chmod(0o755)
        self._shell = {"cwd": folder, "env": os.environ | {"PATH": f"{folder}:{os.defpath}"}}

    def run(self, line, given=b""):
        return subprocess.run(
            ["sh", "-c", line], input=given, capture_output=True, timeout=120, **self._shell
        )

    def output(self, line, given=b""):
        result = self.run(line, given)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def refusal(self, line):
        result = self.run(line)
        assert (bool(result.returncode), result.stdout) == (True, b""), result
        return result.stderr.decode()

    def start(self, line):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(["sh", "-c", f"exec {line}"], **pipes, **self._shell)
