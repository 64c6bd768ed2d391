"""What a model would have learned by itself from some traffic."""

from dataclasses import replace

import numpy as np

from consumer.config.spec import ModelSpec
from consumer.decode.rows import Rows
from consumer.runtime.replay import Replay
from consumer.state.learning import Lesson, read_lesson, read_progress
from consumer.store.transaction import Transaction


class Pupil:
    """Replays what it is shown through the service's pipeline, for as long as there is something to learn."""

    def __init__(self, spec: ModelSpec) -> None:
        settings = spec.settings.with_fields(label=None).model_copy(update={"labels": None})
        self._replay = Replay(replace(spec, settings=settings))
        self._offset = 0

    def show(self, rows: Rows) -> None:
        """In time order."""
        progress = read_progress(*self._stored())
        if len(rows) and (progress is None or progress.due is not None):
            self._replay.feed([replace(rows, offsets=self._offset + np.arange(len(rows)), rejections=[])])
            self._offset += len(rows)

    def lesson(self) -> Lesson:
        self._replay.evaluate(finishing=True)
        return read_lesson(*self._stored())

    def _stored(self) -> tuple[Transaction, ModelSpec]:
        return Transaction(self._replay.store, self._replay.spec.model), self._replay.spec
