"""JSON: Houdini's text geometry, or plain lists of points."""

import json
import re
from typing import Any

from volfluid.formats.checks import MalformedFile
from volfluid.formats.input_file import InputFile
from volfluid.formats.particles.format import Format
from volfluid.formats.particles.point_cloud import PointCloud
from volfluid.formats.particles.readers.arrays import from_object
from volfluid.formats.particles.readers.houdini import is_houdini, read_houdini

# With any comments, to name them. A table may start with a word in brackets, such as "[Name]".
_START = re.compile(r"(?:\s*(?://|```)[^\n]*\n)*+\s*(?:\{|\[(?! *[^\W\d][^\]\n]*\]))")


def json_of(file: InputFile) -> Any:
    try:
        return json.loads(file.text or "")
    except json.JSONDecodeError as error:
        if not error.doc[error.pos :].strip("-.eE+ \n") or "Unterminated" in error.msg:
            raise MalformedFile(f"is cut short, in line {error.lineno}; copy it again") from None
        raise MalformedFile(f"is not valid JSON: {error}; correct that place") from None


def _read(file: InputFile) -> PointCloud:
    document = json_of(file)
    return read_houdini(document) if is_houdini(document) else from_object(document)


FORMATS = (Format((".json", ".geo"), _read, (), lambda file: bool(_START.match(file.text or ""))),)
