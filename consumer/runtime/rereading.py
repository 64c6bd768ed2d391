"""Reads the settings again for the models that could not start, so that mending a file needs no restart."""

import time
from pathlib import Path

from consumer.config.model import ModelSettings
from consumer.config.settings import Settings, load_settings

_FRESH_SECONDS = 1.0


class Rereader:
    """One reading serves all the models that ask in a round."""

    def __init__(self, config: Path) -> None:
        self._config, self._stale_at = config, 0.0
        self._settings: Settings | None = None

    def model(self, name: str) -> ModelSettings:
        if self._settings is None or time.monotonic() >= self._stale_at:
            self._settings = load_settings(self._config, partly=True)
            self._stale_at = time.monotonic() + _FRESH_SECONDS
        return self._settings.models[self._settings.model_name(name)]
