"""Two pretend GPUs, on which the host's CUDA branches run.

Their tensors are the CPU's, with a mark. Whatever CUDA would refuse raises, and so does whatever it
would not repeat bit for bit. Torch calls are counted, and so are the two ways to wait for a GPU:
read-backs and blocking uploads.
"""

import contextlib
import dataclasses
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from quadrants.lang.kernel import Kernel
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import volfluid
from volfluid.core import runtime
from volfluid.core.pytorch.autograd import _WithPullback
from volfluid.core.runtime import devices, program, qd

_NEED_THE_HOST = {"numpy", "__array__"}
_READ_BACK = {
    "item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__format__", "equal",
    "allclose", "__contains__", "nonzero", "argwhere", "masked_select", "unique", "bincount",
    "unique_consecutive", "linalg_inv", "linalg_solve", "linalg_eigh", "linalg_svd",
}  # fmt: skip
_UNORDERED_FOR_FLOATS = {"index_add", "cumsum", "scatter_add", "scatter_reduce", "index_reduce"}
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
_FACTORIES_LIKE = ("new_", "_like")
_FROM_DATA = {"tensor": 0, "as_tensor": 0, "asarray": 0, "new_tensor": 1}  # and the data's place
_PACKAGE = Path(volfluid.__file__).parent


def gpu_of(tensor):
    """Return the index of a tensor's pretend GPU, or None for the host."""
    return tensor.__dict__.get("pretend_gpu")


def _tensors(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def _index(device):
    """Return `gpu_of` a tensor that is made on `device`."""
    if isinstance(device, Tensor):
        return gpu_of(device)
    device = torch.device(device)
    return device.index or 0 if device.type == "cuda" else None


def _kernel_tensors(arguments):
    for argument in arguments:
        if dataclasses.is_dataclass(argument):
            yield from _kernel_tensors(vars(argument).values())
        elif isinstance(argument, Tensor):
            yield argument


def _is_on_host(value):
    return not isinstance(value, Tensor) or gpu_of(value) is None


def _is_empty(value):
    return isinstance(value, Tensor) and value.numel() == 0


def _is_blocking(args, kwargs):
    """Tell whether a call of `to`, `cuda` or `copy_` waits for its copy."""
    flags = [arg for arg in args if isinstance(arg, bool)]
    return not kwargs.get("non_blocking", flags[0] if flags else False)


def _uploads_index(index):
    """Tell whether an index has a list, an array or a tensor that must go to the GPU."""
    parts = index if isinstance(index, tuple) else (index,)
    arrays = [part for part in parts if isinstance(part, list | range | np.ndarray | Tensor)]
    return any(_is_on_host(array) and np.ndim(array) > 0 for array in arrays)


def _uploads_value(tensor, index, value):
    """Tell whether `tensor[index] = value` copies a number to the GPU, where it could fill.

    Torch fills a slice or a mask. See `copy_to` and `canDispatchToMaskedFill` in its headers.
    """
    if not _is_on_host(value):
        return False
    if indices := _tensors(index):
        return len(indices) > 1 or indices[0].dtype is not torch.bool
    return tensor[index].ndim == 0


def _uploads(name, args, kwargs):
    """Tell whether a call whose result is on a GPU waits to copy something of the host's there."""
    if name in _FROM_DATA:
        return _is_on_host(kwargs["data"] if "data" in kwargs else args[_FROM_DATA[name]])
    if name == "copy_":
        return _is_on_host(args[1]) and _is_blocking(args, kwargs)
    if name in _INDEXING:
        return _uploads_index(args[1]) or (name != "__getitem__" and _uploads_value(*args[:3]))
    if name in ("where", "type_as"):  # other operations pass the host's 0-d tensors as numbers
        return any(_is_on_host(tensor) for tensor in _tensors([args, kwargs]))
    return False


def _calling_line():
    """Return the innermost line of volfluid that is running, as "solids/obstacles.py:39"."""
    frame = sys._getframe()
    while frame.f_back and not frame.f_code.co_filename.startswith(f"{_PACKAGE}/"):
        frame = frame.f_back
    return f"{frame.f_code.co_filename.removeprefix(f'{_PACKAGE}/')}:{frame.f_lineno}"


class Pretend(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.calls = self.read_backs = self.launches = 0
        self.uploads = []  # the line of each one that waits for the GPU
        self.starts = []  # the GPU that Quadrants was started for each time, or None
        self.free = 80 << 30  # bytes, which is also the size of the largest tensor

    def __torch_function__(self, func, _types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        given = _tensors([args, kwargs])
        if name == "__get__" and (gpu := gpu_of(args[0])) is not None:
            answers = {"device": torch.device("cuda", gpu), "is_cuda": True, "is_cpu": False}
            if func.__self__.__name__ in answers:
                return answers[func.__self__.__name__]
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, args, kwargs)
        source = target = self._common_gpu(name, args, given)
        if kwargs.get("device") is not None:
            target, kwargs["device"] = _index(kwargs["device"]), "cpu"
        if source is not None:
            self._check(name, args, kwargs)
        result = func(*args, **kwargs)
        made = _tensors(result)
        if source is not None and target is None and not name.startswith(_FACTORIES_LIKE):
            self.read_backs += not name.endswith(_FACTORIES_LIKE)
        if source != target and any(result is tensor for tensor in given):
            made = [result := result.clone()]
        if target is not None:
            self.calls += bool(made) or name == "__setitem__"
            self._place(made, target)
            if _uploads(name, args, kwargs) and not _is_empty(result):
                self.uploads.append(_calling_line())
        return result

    def _place(self, tensors, gpu):
        for tensor in tensors:
            if tensor.untyped_storage().nbytes() > self.free:
                raise torch.OutOfMemoryError("CUDA out of memory")
            tensor.pretend_gpu = gpu

    def _moved(self, name, args, kwargs):
        tensor, places = args[0], str | torch.device | Tensor
        asked = [arg for arg in (*args[1:], kwargs.pop("device", None)) if isinstance(arg, places)]
        asked = [name] if name != "to" and not asked else asked
        source = gpu_of(tensor)
        target = _index(asked[0]) if asked else source
        rest = [arg.dtype if isinstance(arg, Tensor) else arg for arg in args[1:]]
        dtype = next((arg for arg in rest if isinstance(arg, torch.dtype)), kwargs.get("dtype"))
        result = tensor.to(dtype or tensor.dtype, copy=source != target or "copy" in kwargs)
        self.calls += source is not None or target is not None
        self.read_backs += source is not None and target is None
        if target is not None:
            self._place([result], target)
            if source is None and _is_blocking(args, kwargs) and not _is_empty(result):
                self.uploads.append(_calling_line())
        return result

    def _common_gpu(self, name, args, given):
        if name == "copy_":
            self.read_backs += gpu_of(args[0]) is None and gpu_of(args[1]) is not None
            return gpu_of(args[0])
        if name in _INDEXING:  # the host's indices may pick from a GPU's tensor
            picks = [index for index in _tensors(args[1]) if gpu_of(index) is None]
            given = [tensor for tensor in given if not any(tensor is index for index in picks)]
        written = (
            args[0] if name == "__setitem__" or name.endswith("_") != name.endswith("__") else None
        )
        places = {gpu_of(t) for t in given if t.ndim or gpu_of(t) is not None or t is written}
        if len(places) > 1:
            raise RuntimeError(f"{name} mixes devices: {places}")
        return places.pop() if places else None

    def _check(self, name, args, kwargs):
        if name in _NEED_THE_HOST:
            raise TypeError("a GPU's tensor cannot become an array")
        if name.rstrip("_") in _UNORDERED_FOR_FLOATS and args[0].is_floating_point():
            raise RuntimeError(f"{name} of floats does not repeat on a GPU")
        waits = name in _READ_BACK or (name == "where" and len(args) == 1)
        if name == "repeat_interleave":
            waits = isinstance(args[-1], Tensor) and "output_size" not in kwargs
        elif name in _INDEXING:
            indices = [index for index in _tensors(args[1]) if gpu_of(index) is not None]
            fills = name == "__setitem__" and len(indices) == 1 and not _tensors(args[2])
            waits = any(i.ndim == 0 or (i.dtype is torch.bool and not fills) for i in indices)
        self.read_backs += waits

    @contextlib.contextmanager
    def counting(self):
        """Yield an object that gets the block's `calls`, `read_backs`, `launches` and `uploads`."""
        first_upload = len(self.uploads)
        before = {name: getattr(self, name) for name in ("calls", "read_backs", "launches")}
        yield (counts := types.SimpleNamespace())
        vars(counts).update({name: getattr(self, name) - count for name, count in before.items()})
        counts.uploads = self.uploads[first_upload:]


@contextlib.contextmanager
def pretend_gpus(on_cpu=True):
    """Make torch find two GPUs. Their kernels run `on_cpu`, or else go to the CUDA driver."""
    pretend, call, start_for = Pretend(), Kernel.__call__, program.start_for
    pull = _WithPullback.backward

    def started(device):
        pretend.starts.append(device.index)
        start_for(device)

    def launched(kernel, *args, **kwargs):
        places = {gpu_of(tensor) for tensor in _kernel_tensors(args)}
        if places != {program.state.device.index}:
            raise RuntimeError(f"{kernel.func.__name__} mixes devices: {places}")
        pretend.launches += places != {None}
        with torch._C.DisableTorchFunction():
            return call(kernel, *args, **kwargs)

    def backward(context, *gradients):
        """Autograd's engine runs outside of the pretence, and drops its marks."""
        pretend._place(gradients, program.state.device.index)
        with pretend:
            return pull(context, *gradients)

    answers = {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "get_device_name": lambda _=0: "Pretend GPU",
        "get_device_capability": lambda _=0: (9, 0),
        "get_device_properties": lambda gpu: types.SimpleNamespace(uuid=f"pretend-{gpu}"),
        "synchronize": lambda _=0: None,
        "mem_get_info": lambda _: (pretend.free, 80 << 30),
        "memory_reserved": lambda _: 0,
        "memory_allocated": lambda _: 0,
        "_lazy_init": lambda: None,
    }
    runtime.save_kernels()
    with pytest.MonkeyPatch.context() as patch:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, answer)
        if on_cpu:
            patch.setattr(program, "start_on_gpu", lambda _: program.start(qd.cpu))
        patch.setattr(program, "start_for", started)
        patch.setattr(Kernel, "__call__", launched)
        patch.setattr(_WithPullback, "backward", staticmethod(backward))
        try:
            with pretend:
                yield pretend
        finally:
            runtime.save_kernels()
            program.state.device = None  # or a later test's clock would wait for this GPU
            devices.gpu_fault.cache_clear()
