"""What the tests of run folders share."""

import json
import re
import shlex
from html import unescape

DRAWN = "--methods", "raymarch", "--size", "48x28"
COMPARED = *DRAWN, "--reference", "raymarch:bounces=2"
WINE = "--set", "material.preset=wine"


def in_place(folder):
    """Return the content of each file in a run folder, but for previous/ and the manifest."""
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    return {
        name: path.read_bytes()
        for name, path in files.items()
        if path.is_file() and not re.search(r"previous/|run\.json|\.volfluid-", name)
    }


def changed(before, folder):
    """Return the top-level names under which a file from `in_place` is gone or has changed."""
    return {name.split("/")[0] for name, _ in before.items() - in_place(folder).items()}


def info(command, folder):
    status, out, err = command("info", folder, "--json")
    assert status == 0, err
    return json.loads(out)


def restoring_commands(notices):
    """Return the arguments of each command that the notices give to bring files back."""
    return [shlex.split(line) for line in re.findall(r"To bring them back: volfluid (.*)", notices)]


def report_command(folder):
    line = re.search(r'id="command">(.*?)</pre>', (folder / "report.html").read_text())[1]
    return shlex.split(unescape(line))[1:]
