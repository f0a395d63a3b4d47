"""What a checkpoint holds for SPH alone: WCSPH's stiffness, and whether the pools have settled."""

import pytest
import torch

from tests.solvers.liquid.scenes import assert_same, stored
from tests.solvers.liquid.test_state import EVERYTHING, TANK, simulator_of
from volfluid.solvers.checkpoints import save_state
from volfluid.solvers.control import Push
from volfluid.solvers.simulator import RunningSimulation

POOL = {"box": {"max": [0.3, 0.08, 0.1]}}


def test_a_checkpoint_keeps_the_stiffness_that_a_push_has_asked_for():
    simulator = simulator_of("wcsph", EVERYTHING)
    shove = torch.tensor([5000.0, 0, 0])  # in spacings per second², about ten times gravity
    push = Push(start=0.0, end=0.005, acceleration=shove, ids=None, peak=5000.0)
    state, _ = simulator.advance_to(simulator.start()[0], push.end, frame=1, push=push)
    state, _ = simulator.advance_to(state, 0.02, frame=2)
    assert state.last_step.end.speeds.reference > simulator.model.scales.reference_speed

    restored = simulator.restore(stored(simulator.save(state) | {"frame": 2}))
    expected, _ = simulator.advance_to(state, 0.03, frame=3)
    ours, _ = simulator.advance_to(restored, 0.03, frame=3)
    assert_same(stored(simulator.save(ours)), stored(simulator.save(expected)))


@pytest.mark.parametrize("is_settled", [True, False])
def test_a_pool_settles_once_when_a_frame_lies_in_the_first_step(is_settled):
    """Earlier releases saved such a frame with the pool as it was seeded, and with no flag."""
    tables = {"tank": TANK, "liquid": [POOL], "time.fps": 2000}
    whole = RunningSimulation(simulator_of("dfsph", tables))
    seeded = stored(save_state(whole.state.last_step.end))
    whole.advance()
    assert whole.state.last_step.restart.time == 0

    saved = stored(whole.checkpoint())
    if not is_settled:
        saved |= seeded
        del saved["settled"], saved["speeds"]
    resumed = RunningSimulation(simulator_of("dfsph", tables))
    resumed.resume(saved)

    for _ in range(30):
        whole.advance()
        resumed.advance()
    assert whole.state.last_step.restart.time > 0
    assert_same(stored(resumed.checkpoint()), stored(whole.checkpoint()))
