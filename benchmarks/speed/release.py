"""Version 0.1.0, from the history of this repository, to run beside the present code on its libraries."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

_COMMIT = "e74a7bb"


class Release(NamedTuple):
    tree: Path

    @property
    def python(self) -> list[str]:
        """An interpreter that imports the release's packages, wherever it is started."""
        return ["env", f"PYTHONPATH={self.tree}", sys.executable, "-P"]

    @property
    def command(self) -> list[str]:
        return [*self.python, "-m", "consumer"]


@contextmanager
def release() -> Iterator[Release]:
    archive = subprocess.check_output(["git", "archive", _COMMIT], cwd=Path(__file__).parents[2])
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        yield Release(Path(folder))
