"""Compiles a submission's kernels in a worker that has no GPU. Only the caches outlive it."""

import contextlib
import os
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._device import DeviceContext

from kerneljudge.wire.messages import Rehearse
from kerneljudge.worker.kernels import Kernel, SetUp, example_input

_CUDA, _META = torch.device("cuda", 0), torch.device("meta")


def describe_gpu(name: str, capability: tuple[int, int]) -> None:
    """Answers what build scripts ask, so that they choose the flags that they would on the GPU."""
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": name,
        "get_device_capability": capability,
        "synchronize": None,
        "_exchange_device": 0,  # `with torch.cuda.device(...)` calls these two
        "_maybe_exchange_device": 0,
    }
    for function, answer in answers.items():
        setattr(torch.cuda, function, _returning(answer))
    # Code that needs the GPU itself could catch an exception, and go on to build something else.
    torch.cuda._lazy_init = lambda: os._exit(0)
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # it would tune its kernels by timing them


def _returning(answer: object) -> Callable[..., object]:
    return lambda *_, **__: answer


def rehearse(kernel: Kernel, set_up: SetUp, request: Rehearse) -> None:
    """Sets the submission up and calls it on tensors without data, so that it builds what it needs.

    Each Triton launch is turned into a compilation.
    """
    compiled = _compile_in_place_of_launching() if request.has_triton else []
    torch.Generator = _CpuGenerator  # type: ignore[misc]
    torch.utils._device.DeviceContext = _DefaultWithoutData  # type: ignore[misc]
    with _TensorsWithoutData():
        for arguments in request.cases:
            kernel(example_input(request.generator, set_up, arguments))
    if request.has_triton and not compiled:
        raise RuntimeError("no Triton kernel was launched")


def _compile_in_place_of_launching() -> list[str]:
    """Returns a list, to which the name of each compiled kernel will be added."""
    from triton.backends.nvidia.driver import CudaDriver
    from triton.runtime import Autotuner, JITFunction, driver

    names: list[str] = []
    cuda, run = CudaDriver(), JITFunction.run
    cuda.get_current_stream = _returning(0)
    driver.set_active(cuda)

    def compile_kernel(function: Any, *args: Any, **kwargs: Any) -> Any:
        compiled = run(function, *args, **{**kwargs, "warmup": True})
        cuda.launcher_cls(compiled.src, compiled.metadata)  # this may compile a C module
        names.append(compiled.name)
        return compiled

    def compile_each_config(tuner: Any, *args: Any, **kwargs: Any) -> None:
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        for config in tuner.prune_configs(kwargs):
            with contextlib.suppress(Exception):  # the tuner skips some that don't compile
                tuner.fn.run(*args, **kwargs, **config.all_kwargs())

    JITFunction.run, Autotuner.run = compile_kernel, compile_each_config
    return names


class _CpuGenerator(torch.Generator):
    """Says that it is on the device that was asked for."""

    device = torch.device("cpu")

    def __new__(cls, device: Any = "cpu") -> Any:
        return super().__new__(cls)

    def __init__(self, device: Any = "cpu") -> None:
        self.device = torch.device(device)


class _DefaultWithoutData(DeviceContext):
    """`with torch.device("cuda")` acts after every other mode, so it needs its own replacement."""

    def __init__(self, device: Any) -> None:
        super().__init__(_META if _is_cuda(device) else device)


class _TensorsWithoutData(TorchFunctionMode):
    """Makes a meta tensor wherever a CUDA one is asked for, and says that it is on the GPU."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        attribute = getattr(func, "__self__", None)
        if attribute is torch.Tensor.is_cuda:
            return args[0].is_meta
        if attribute is torch.Tensor.device and args[0].is_meta:
            return _CUDA
        if func is torch.Tensor.cuda:
            return args[0].to(_META)
        if func is torch.Tensor.to:
            args = [_META if _is_cuda(each) else each for each in args]
        if _is_cuda(kwargs.get("device")):
            kwargs["device"] = _META
        return func(*args, **kwargs)


def _is_cuda(value: object) -> bool:
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")
