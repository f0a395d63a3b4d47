"""TEMPORARY: this has moved to commands/."""

from volfluid.pipeline.commands.exporting import *  # noqa: F403
