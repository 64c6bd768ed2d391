"""The command as a process of its own, which may be set up in ways that a library must not impose."""

import atexit
import gc
import os
import sys

from driftgauge.cli.allocator import reuse_freed_memory
from driftgauge.cli.app import main
from driftgauge.cli.run import collect_seldom


class _WithoutPandas:
    """Arrow imports pandas wherever that is installed, though no command has a use for it."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command does without pandas", name=name)


def start() -> None:
    # The matrices here are small: BLAS threads would only spin, at the cost of a core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.meta_path.insert(0, _WithoutPandas())
    reuse_freed_memory()
    collect_seldom()
    atexit.register(gc.freeze)  # Or Python would search all that was imported for garbage as it ends.
    main()


if __name__ == "__main__":
    start()
