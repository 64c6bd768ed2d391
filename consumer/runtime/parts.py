"""Runs a model's parts beside it. They follow what is in force for the model, and not the files."""

from consumer.config.spec import ModelSpec
from consumer.runtime.supervisor import Replica, Supervisor
from consumer.state.replicas import held_ids


class PartSupervisors:
    def __init__(self, replica: Replica, model: Supervisor) -> None:
        self._replica, self._model = replica, model
        self._wanted: dict[str, ModelSpec] = {}
        self._running: dict[tuple[str, tuple[str, str], bool], Supervisor] = {}

    @property
    def running(self) -> list[Supervisor]:
        return list(self._running.values())

    def follow(self) -> list[Supervisor]:
        """After the model's `look`. A part whose spec has changed starts anew, as a replica would."""
        if self._model.parts is not self._wanted:
            self._wanted = self._model.parts
            specs = {(v, held_ids(spec), spec.is_retired): spec for v, spec in self._wanted.items()}
            for key in self._running.keys() - specs.keys():
                self._running.pop(key).close()
            for key in specs.keys() - self._running.keys():
                spec = specs[key]
                self._running[key] = Supervisor(self._replica, spec.model, spec.settings, spec)
        return self.running
