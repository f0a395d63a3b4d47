"""Scene keys that are given as tensors, so that they get gradients."""

from collections.abc import Collection, Mapping
from typing import Any

from torch import Tensor

from volfluid.core.errors import InputError, OverrideError
from volfluid.scene.loader import varied
from volfluid.scene.schema import Scene

Parameters = Mapping[str, Any]


def checked_parameters(
    parameters: Parameters | None, known: Collection[str], user: str
) -> dict[str, Tensor]:
    """Check that `parameters` are float tensors for `known` keys, and return them.

    `user` says what is differentiated, as in "a simulation". A tensor of one number becomes 0-d.
    """
    if not isinstance(parameters, Mapping | None):
        raise InputError(f'parameters: expected a dict, as in {{"{next(iter(known))}": tensor}}')

    tensors = {}
    for key, value in (parameters or {}).items():
        if key not in known:
            raise InputError(
                f"parameters: {user} has no gradient for '{key}'; choose from {', '.join(known)}, "
                "or set it with load_scene"
            )
        if not (isinstance(value, Tensor) and value.is_floating_point()):
            raise InputError(
                f"parameters: expected a tensor of floats for {key}, as in "
                "torch.tensor(1.0, requires_grad=True)"
            )
        tensors[key] = value.squeeze() if value.numel() == 1 else value
    return tensors


def with_values_of(scene: Scene, parameters: Mapping[str, Tensor]) -> Scene:
    """Return a scene whose keys have the values that the `parameters` have now."""
    if not parameters:
        return scene
    try:
        return varied(scene, {key: tensor.detach() for key, tensor in parameters.items()})
    except OverrideError as error:
        raise InputError("parameters: " + error.problem) from None
