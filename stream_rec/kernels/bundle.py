"""Many arrays that reach a kernel as one pointer.

A tuple of thirty arrays costs microseconds at every call from Python and is copied at every call between kernels.
"""

import hashlib
from collections.abc import Mapping
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox
from numpy.typing import NDArray

Array = NDArray[Any]
Record = Any
"""One element of a structured array. In a kernel it is a reference, with the columns as attributes."""

_WORD = ir.IntType(64)


class Bundle:
    """Kernels see each member as an attribute: an array, a record (a zero-dimensional array) or another bundle.

    Assigning an attribute swaps an array for another of its type. Never do so while a kernel runs.
    """

    def __init__(self, members: Mapping[str, "Array | Bundle"]) -> None:
        kinds = tuple(
            (name, vars(member)["_numba_type_"] if isinstance(member, Bundle) else (member.dtype, member.ndim))
            for name, member in members.items()
        )
        vars(self).update(members, _numba_type_=(kind := _type_of(kinds)))
        self._move_to(np.zeros((kind.size, 2), np.uint64))

    def _move_to(self, extents: Array) -> None:
        """Writes each array's address and length into `extents`. Inner bundles take parts of it."""
        own = vars(self)
        own.update(_extents=extents, _address=extents.ctypes.data)
        for name, at in own["_numba_type_"].places.items():
            if isinstance(member := own[name], Bundle):
                member._move_to(extents[at:])
            else:
                setattr(self, name, member)

    def __setattr__(self, name: str, value: Any) -> None:
        own = vars(self)
        if (at := own["_numba_type_"].places.get(name)) is not None:
            own["_extents"][at] = value.ctypes.data, value.size
        own[name] = value


class _BundleType(types.Type):  # type: ignore[misc]
    def __init__(self, members: dict[str, Any], digest: str) -> None:
        self.members, self.size = members, 0
        self.places: dict[str, int] = {}
        for name, member in members.items():
            self.places[name] = self.size
            self.size += member.size if isinstance(member, _BundleType) else 1
        super().__init__(f"Bundle_{digest}")


@cache
def _type_of(kinds: tuple[tuple[str, Any], ...]) -> _BundleType:
    members = {name: kind if isinstance(kind, _BundleType) else _array_type(*kind) for name, kind in kinds}
    return _BundleType(members, hashlib.sha256(repr(kinds).encode()).hexdigest()[:16])


def _array_type(dtype: np.dtype[Any], ndim: int) -> Any:
    return types.Array(numba.from_dtype(dtype), 1, "C") if ndim else numba.from_dtype(dtype)


class _BundleModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, bundle: _BundleType) -> None:
        super().__init__(manager, bundle, _WORD.as_pointer())


class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = _BundleType

    def generic_resolve(self, bundle: _BundleType, name: str) -> Any:
        return bundle.members.get(name)


def _unbox(bundle: _BundleType, python_object: Any, unboxing: Any) -> Any:
    address = unboxing.pyapi.object_getattr_string(python_object, "_address")
    pointer = unboxing.builder.inttoptr(unboxing.pyapi.long_as_ulonglong(address), _WORD.as_pointer())
    unboxing.pyapi.decref(address)
    return NativeValue(pointer)


def _lower_attribute(context: Any, builder: Any, bundle: _BundleType, extents: Any, name: str) -> Any:
    member, place = bundle.members[name], builder.gep(extents, [_WORD(2 * bundle.places[name])])

    def word(offset: int) -> Any:
        loaded = builder.load(builder.gep(place, [_WORD(offset)]))
        loaded.set_metadata("invariant.load", builder.module.add_metadata([]))
        return loaded

    if isinstance(member, _BundleType):
        return place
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
