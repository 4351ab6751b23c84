"""Settings of the interpreter that suit a process of our own, and that a library must leave alone."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


@contextmanager
def importing_a_service() -> Iterator[None]:
    """What is imported meanwhile lives as long as the process, so the collector need never look at it."""
    from stream_rec.process.allocator import free_large_blocks_at_once

    free_large_blocks_at_once()
    gc.disable()
    _spare_pandas()
    yield
    gc.freeze()
    gc.enable()
    # Training and queries need the GIL often and briefly; by default they would wait 5 ms for the decoder each time.
    sys.setswitchinterval(0.0002)


def _spare_pandas() -> None:
    """Arrow imports pandas, where it is installed, only to see that a list is no Series. It tries once."""
    import pyarrow

    sys.meta_path.insert(0, refusal := _NoPandas())
    pyarrow.array([])
    sys.meta_path.remove(refusal)
