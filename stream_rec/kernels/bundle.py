"""Many arrays that reach a kernel as one pointer.

A tuple of thirty arrays costs microseconds at every call from Python and is copied at every call between kernels.
"""

import hashlib
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox
from numpy.typing import NDArray

_WORD = ir.IntType(64)


class Bundle:
    """Kernels see each one-dimensional array as an attribute, and each zero-dimensional one as a record.

    Assigning an attribute swaps the array for another of its type. Never do so while a kernel runs.
    """

    def __init__(self, arrays: dict[str, NDArray[Any]]) -> None:
        extents = np.zeros((len(arrays), 2), np.uint64)
        fields = tuple((name, array.dtype, array.ndim) for name, array in arrays.items())
        vars(self).update(
            _extents=dict(zip(arrays, extents, strict=True)),
            _address=extents.ctypes.data,
            _numba_type_=_type_of(fields),
        )
        for name, array in arrays.items():
            setattr(self, name, array)

    def __setattr__(self, name: str, array: NDArray[Any]) -> None:
        vars(self)["_extents"][name][:] = array.ctypes.data, array.size
        vars(self)[name] = array


class _BundleType(types.Type):  # type: ignore[misc]
    def __init__(self, fields: dict[str, Any], digest: str) -> None:
        self.fields = fields
        super().__init__(f"Bundle_{digest}")


@cache
def _type_of(fields: tuple[tuple[str, np.dtype[Any], int], ...]) -> _BundleType:
    members = {
        name: types.Array(numba.from_dtype(dtype), 1, "C") if ndim else numba.from_dtype(dtype)
        for name, dtype, ndim in fields
    }
    return _BundleType(members, hashlib.sha256(repr(fields).encode()).hexdigest()[:16])


class _BundleModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, bundle: _BundleType) -> None:
        super().__init__(manager, bundle, _WORD.as_pointer())


class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = _BundleType

    def generic_resolve(self, bundle: _BundleType, name: str) -> Any:
        return bundle.fields.get(name)


def _unbox(bundle: _BundleType, python_object: Any, unboxing: Any) -> Any:
    address = unboxing.pyapi.object_getattr_string(python_object, "_address")
    pointer = unboxing.builder.inttoptr(unboxing.pyapi.long_as_ulonglong(address), _WORD.as_pointer())
    unboxing.pyapi.decref(address)
    return NativeValue(pointer)


def _lower_attribute(context: Any, builder: Any, bundle: _BundleType, extents: Any, name: str) -> Any:
    def word(offset: int) -> Any:
        loaded = builder.load(builder.gep(extents, [_WORD(2 * list(bundle.fields).index(name) + offset)]))
        loaded.set_metadata("invariant.load", builder.module.add_metadata([]))
        return loaded

    member = bundle.fields[name]
    if not isinstance(member, types.Array):
        return builder.inttoptr(word(0), context.get_value_type(member))
    array = context.make_array(member)(context, builder)
    width = _WORD(context.get_abi_sizeof(context.get_data_type(member.dtype)))
    context.populate_array(
        array,
        data=builder.inttoptr(word(0), array.data.type),
        shape=cgutils.pack_array(builder, [word(1)]),
        strides=cgutils.pack_array(builder, [width]),
        itemsize=width,
        meminfo=None,
    )
    return array._getvalue()


register_model(_BundleType)(_BundleModel)
infer_getattr(_Attributes)
unbox(_BundleType)(_unbox)
lower_getattr_generic(_BundleType)(_lower_attribute)
