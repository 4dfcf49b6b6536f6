"""Splits an input into a pickled skeleton and its storages, and joins them again.

Whole storages travel, so strides, offsets and aliasing survive for every dtype.
"""

import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Packed:
    skeleton: bytes
    storages: list[torch.UntypedStorage]
    tensors: list[torch.Tensor]
    modules: set[str]  # that define its classes

    @property
    def size(self) -> int:
        return sum(storage.nbytes() for storage in self.storages)

    def copy(self) -> Any:
        """Each storage gets an allocation of its own. Strides, offsets and aliasing stay."""
        return unpack(self.skeleton, [storage.clone() for storage in self.storages])


def pack(data: object) -> Packed:
    skeleton = io.BytesIO()
    pickler = _Packer(skeleton)
    pickler.dump(data)
    return Packed(skeleton.getvalue(), pickler.storages, pickler.tensors, pickler.modules)


def unpack(skeleton: bytes, storages: Sequence[torch.UntypedStorage]) -> Any:
    return _Unpacker(io.BytesIO(skeleton), storages).load()


def deep_copy(data: Any) -> Any:
    return pack(data).copy()


def as_bytes(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def _storage_at(index: int) -> torch.UntypedStorage:
    """A name for the pickle to hold; `_Unpacker` binds it to the real storages."""
    raise pickle.UnpicklingError("a skeleton can be read only by unpack()")


def _tensor(
    storage: torch.UntypedStorage,
    dtype: torch.dtype,
    offset: int,
    shape: tuple[int, ...],
    stride: tuple[int, ...],
    requires_grad: bool,
) -> torch.Tensor:
    tensor = torch.empty(0, dtype=dtype, device=storage.device)
    return tensor.set_(storage, offset, shape, stride).requires_grad_(requires_grad)


def _typed_storage(storage: torch.UntypedStorage, dtype: torch.dtype) -> torch.TypedStorage:
    return torch.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)


def _is_plain(tensor: torch.Tensor) -> bool:
    special = tensor.is_quantized or tensor.is_nested or tensor.is_meta or tensor.__dict__
    return tensor.layout == torch.strided and not (special or tensor.is_conj() or tensor.is_neg())


class _Packer(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.storages: list[torch.UntypedStorage] = []
        self.tensors: list[torch.Tensor] = []
        self.modules: set[str] = set()
        self._indices: dict[int, int] = {}

    def reducer_override(self, value: Any) -> Any:
        if type(value) is torch.Tensor and _is_plain(value):
            self.tensors.append(value)
            view = value.dtype, value.storage_offset(), tuple(value.shape), value.stride()
            return _tensor, (value.untyped_storage(), *view, value.requires_grad)
        # Torch reduces every other kind of tensor to plain ones or to storages.
        if isinstance(value, torch.TypedStorage):
            return _typed_storage, (value._untyped_storage, value.dtype)
        if isinstance(value, torch.UntypedStorage):
            index = self._indices.setdefault(value._cdata, len(self.storages))
            if index == len(self.storages):
                self.storages.append(value)
            return _storage_at, (index,)
        if isinstance(value, type):
            self.modules.add(value.__module__)
        return NotImplemented


class _Unpacker(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, storages: Sequence[torch.UntypedStorage]) -> None:
        super().__init__(file)
        self._storages = storages

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _storage_at.__name__):
            return self._storages.__getitem__
        return super().find_class(module, name)
