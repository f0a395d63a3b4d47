"""The `simulate` command."""

from volfluid.pipeline.layout.paths import CAMERAS
from volfluid.pipeline.request import Request
from volfluid.pipeline.results import Outcome
from volfluid.pipeline.runs.opening import open_job
from volfluid.pipeline.runs.plan import Plan
from volfluid.pipeline.runs.run import Run


def simulate(request: Request) -> Outcome:
    """Store the source's frames, and nothing else. A cameras.json that is there is kept current."""
    run = Run(open_job(request))
    run.job.notice_ignored_keys()
    run.make(Plan(run.job.requested_refs, summaries=run.manifest.names(CAMERAS)))
    return run.outcome()
