"""The `simulate` command."""

from volfluid.pipeline.cache.kinds import CAMERAS
from volfluid.pipeline.inputs.sources import open_source
from volfluid.pipeline.request import Request
from volfluid.pipeline.results import Outcome
from volfluid.pipeline.run import Run
from volfluid.pipeline.unused import notice_unused


def simulate(request: Request) -> Outcome:
    run = Run(request, open_source(request))
    notice_unused(run.source, None)
    summaries = run.manifest.names(CAMERAS)  # it is kept up to date, if it is there
    with run.making(lambda ref: [], {}, summaries):
        if summaries:
            run.write_cameras()
    return run.outcome()
