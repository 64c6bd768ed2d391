"""The command, run in this process: quick enough to call hundreds of times."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

from driftgauge.cli.app import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    argv = ["driftgauge", *map(str, arguments)]
    with mock.patch("sys.argv", argv), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            return Outcome(stop.code or 0, out.getvalue(), err.getvalue())
    return Outcome(0, out.getvalue(), err.getvalue())


def result(*arguments):
    """The document that --json prints."""
    outcome = run(*arguments, "--json")
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out, parse_constant=_refuse)


def refusal(*arguments):
    """The message of a call that must be refused as wrong."""
    outcome = run(*arguments)
    assert (outcome.status, outcome.out) == (2, ""), outcome
    return outcome.err


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")
