"""Finds, reads and writes what each release recorded. There is one folder for each release."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent / "recorded"
RECORDINGS = sorted(FOLDER.glob("*/"))


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def write_json(path, value, depth):
    """Writes each value that is `depth` levels deep on one line, which keeps the file short."""

    def encode(value, level):
        if level == depth or not value or not isinstance(value, dict):
            return json.dumps(value, ensure_ascii=False)
        lines = (
            f"{' ' * (level + 1)}{json.dumps(key)}: {encode(inner, level + 1)}"
            for key, inner in value.items()
        )
        return "{\n" + ",\n".join(lines) + f"\n{' ' * level}}}"

    path.write_text(encode(value, 0) + "\n", encoding="utf-8")
