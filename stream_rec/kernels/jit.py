"""How kernels are compiled and cached."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from numba.core import caching, codegen, compiler
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_PRODUCT = Path(__file__).parent.parent
_APART_FROM_KERNELS = frozenset(
    {"cli", "demo", "experiments", "http", "metrics", "placements", "runtime", "settings", "snapshot"}
)
"""Packages from which no kernel takes code or constants. A change in one compiles nothing anew."""
_ARITHMETIC = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}, "no_cfunc_wrapper": True}


class _LinkedOnly(codegen.JITCodeLibrary):  # type: ignore[misc]
    """LLVM code that is optimised and made machine code only as part of a kernel.

    numba would do both for each function with all its callees, so that a callee is compiled once for each level above.
    """

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _CalleeCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


_CALLEE = {"no_cpython_wrapper": True, "pipeline_class": _CalleeCompiler, **_ARITHMETIC}


def kernel(function: Function) -> Function:
    """Callable from Python. Runs without the GIL; its machine code is kept on disk."""
    return _cached(function, error_model="numpy")


def lean_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing, and so counts no references, and may reorder its arithmetic."""
    return _cached(function, _nrt=False, **_ARITHMETIC)


def routine(function: Function) -> Function:
    """Called from lean kernels only."""
    return cast(Function, numba.njit(function, _nrt=False, **_CALLEE))


def inline(function: Function) -> Function:
    """A `routine` that is copied into each caller."""
    return cast(Function, numba.njit(function, _nrt=False, forceinline=True, **_CALLEE))


def view(function: Function) -> Function:
    """An `inline` that gives back arrays. They must be a Bundle's, for which no references are counted."""
    return cast(Function, numba.njit(function, _nrt=True, forceinline=True, **_CALLEE))


@cache
def _digest_of(package: Path) -> str:
    """Hashes the source of a top-level package."""
    digest = hashlib.sha256()
    for folder, children, files in os.walk(package):
        skipped = _APART_FROM_KERNELS if Path(folder) == _PRODUCT else ()
        children[:] = sorted(child for child in children if child not in skipped and child != "__pycache__")
        for file in sorted(file for file in files if file.endswith(".py")):
            digest.update(file.encode() + Path(folder, file).read_bytes())
    return digest.hexdigest()


@cache
def _top_package(path: Path) -> Path:
    return _top_package(path.parent) if (path.parent / "__init__.py").is_file() else path


class _WatchesPackages:
    """Keys a kernel's machine code by the source of its whole package, and of this one.

    numba watches only a kernel's own file, and would go on running the old code of a callee in another.
    """

    _py_file: str

    def get_source_stamp(self) -> str:
        own = _top_package(Path(self._py_file))
        own_digest = _digest_of(own) if own.is_dir() else hashlib.sha256(own.read_bytes()).hexdigest()
        return _digest_of(_PRODUCT) + own_digest


class _Chosen(_WatchesPackages, caching.UserProvidedCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        # NUMBA_CACHE_DIR may be read-only and filled ahead, as in the image.
        with suppress(OSError):
            super().ensure_cache_path()


class _InTree(_WatchesPackages, caching.InTreeCacheLocator):  # type: ignore[misc]
    pass


class _InHome(_WatchesPackages, caching.UserWideCacheLocator):  # type: ignore[misc]
    pass


class _Places(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Chosen, _InTree, _InHome)


class _Index(caching.IndexDataCacheFile):  # type: ignore[misc]
    def _load_index(self) -> Any:
        # numba unpickles an index before it checks the stamp, and an earlier version's may name modules that are gone.
        with suppress(ImportError, AttributeError):
            return super()._load_index()
        return {}


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Places

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _Index(self._cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp())

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler, which takes longer than all the rest of a start.
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Unlocked, two processes can give one file name to different code.
        with suppress(OSError), FileLock(Path(self.cache_path) / "kernels.lock"):
            super().save_overload(signature, compiled)


def _cached(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(function, nogil=True, **options)
    with suppress(RuntimeError):  # no writable folder: compile on every start
        dispatcher._cache = _Cache(dispatcher.py_func)
    return cast(Function, dispatcher)
