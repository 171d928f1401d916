"""Writing what `torch.load(weights_only=True)` reads, without waiting for torch's import.

The format is that of torch's "Serialization semantics": an uncompressed zip of a pickle, and of
the bytes of each tensor that the pickle names.
"""

import io
import pickle
import sys
import zipfile
from collections import OrderedDict
from typing import Any, BinaryIO, NamedTuple

import numpy as np

_STORAGES = {
    **{"float64": "Double", "float32": "Float", "float16": "Half", "bool": "Bool"},
    **{"int64": "Long", "int32": "Int", "int16": "Short", "int8": "Char", "uint8": "Byte"},
}


def write_torch_file(file: BinaryIO, content: Any) -> None:
    """`content` holds plain values, tensors, and NumPy arrays, which load as tensors."""
    pickled = io.BytesIO()
    pickler = _Pickler(pickled)
    pickler.dump(content)
    members = {"data.pkl": pickled.getvalue(), "byteorder": sys.byteorder, "version": "3\n"}
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), data)
        for key, array in enumerate(pickler.arrays):
            archive.writestr(zipfile.ZipInfo(f"archive/data/{key}"), array.ravel("K").tobytes())


class _Global(NamedTuple):
    module: str
    name: str


class _Pickler(pickle._Pickler):
    """The one written in Python, which can name a function without importing it."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, protocol=2)
        self.file, self.arrays = file, list[np.ndarray]()

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if isinstance(obj, _Global):
            self.file.write(pickle.GLOBAL + f"{obj.module}\n{obj.name}\n".encode())
        elif isinstance(obj, np.ndarray):
            self._save_array(obj)
        elif (torch := sys.modules.get("torch")) and isinstance(obj, torch.Tensor):
            self._save_array(
                (obj.float() if obj.dtype == torch.bfloat16 else obj).numpy(force=True)
            )
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def _save_array(self, array: np.ndarray) -> None:
        """As the call _rebuild_tensor_v2(storage, offset, shape, strides, requires_grad, hooks)."""
        kind = _Global("torch", f"{_STORAGES[array.dtype.name]}Storage")
        array = array.copy("K")  # a fused optimiser needs its state laid out as the weights are
        strides = tuple(stride // array.itemsize for stride in array.strides)
        hooks: OrderedDict[int, Any] = OrderedDict()
        self.save(_Global("torch._utils", "_rebuild_tensor_v2"))
        self.file.write(pickle.MARK)
        self.save(("storage", kind, str(len(self.arrays)), "cpu", array.size))
        self.file.write(pickle.BINPERSID)
        for argument in (0, array.shape, strides, False, hooks):
            self.save(argument)
        self.file.write(pickle.TUPLE + pickle.REDUCE)
        self.arrays.append(array)
