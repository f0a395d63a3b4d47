"""The `info` command."""

from volfluid.pipeline.inputs.describing import describe as _describe
from volfluid.pipeline.inputs.inventory import inventory as _inventory

describe = _describe  # TEMPORARY
inventory = _inventory
