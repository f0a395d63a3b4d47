"""A large tensor's memory is used again, but only once nothing holds it."""

import torch

from volfluid.core.pytorch.recycling import LARGE, recycled_empty, recycling

LIKE = torch.zeros(1)
ROWS = LARGE // 8


def test_memory_is_used_again_only_when_its_last_view_has_gone():
    with recycling():
        first = recycled_empty(LIKE, (ROWS, 3))
        address = first.data_ptr()
        view = first[5:].detach().numpy()
        del first
        second = recycled_empty(LIKE, (ROWS, 3))
        assert second.data_ptr() != address

        del view
        third = recycled_empty(LIKE, (ROWS + 100, 3), torch.int32)
        assert (third.data_ptr(), third.shape, third.dtype) == (
            address,
            (ROWS + 100, 3),
            torch.int32,
        )
