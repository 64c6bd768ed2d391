"""`driftgauge init`."""

from pathlib import Path
from typing import Annotated

import typer

from driftgauge.cli import file_options as options
from driftgauge.cli.common import DEFAULT_SETTINGS, AsJson, SettingsFile, console, print_json


def init(
    data: Annotated[
        Path, typer.Argument(help="What the model was validated on: CSV, JSON Lines or Parquet.")
    ],
    config: SettingsFile = DEFAULT_SETTINGS,
    model: Annotated[str | None, typer.Option(help="The model's name. Default: the file's.")] = None,
    topic: Annotated[str, typer.Option(help="The topic of its predictions.")] = "predictions",
    timestamp: options.Timestamp = None,
    score: options.Score = None,
    prediction: options.Prediction = None,
    label: options.Label = None,
    id_: options.Id = None,
    challenger: options.Challenger = None,
    holdout: options.Holdout = None,
    model_version: options.ModelVersion = None,
    segment: options.Segment = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    bucket: options.Bucket = None,
    window: options.Window = None,
    timezone: options.Timezone = "UTC",
    bins: options.Bins = 10,
    threshold: options.Threshold = None,
    joint: options.Joint = False,
    pair: options.Pair = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    encoding: options.Encoding = "utf-8",
    force: options.Force = False,
    as_json: AsJson = False,
) -> None:
    """Write the settings and the reference from a data file. Columns not named here are features."""
    from consumer.config.kafka import KafkaSettings
    from driftgauge.columns.roles import ColumnOptions, assign_roles
    from driftgauge.files.rows import open_file
    from driftgauge.reference.building import TrainingFile
    from driftgauge.reference.init import InitTarget, default_model_name, initialise
    from driftgauge.reference.tables import init_tables

    target = InitTarget(
        config, model or default_model_name(data), topic, bucket, window or [], timezone, force
    )
    target.check()
    choices = ColumnOptions(
        timestamp=timestamp,
        score=score,
        prediction=prediction,
        label=label,
        id=id_,
        challenger=challenger,
        holdout=holdout,
        version=model_version,
        segments=segment or [],
        ignore=ignore or [],
        categorical=categorical or [],
        numeric=numeric or [],
        pairs=options.pairs(pair),
        joint=joint,
        bins=bins,
        threshold=threshold,
    )
    file = open_file(data, options.file_style(decimal, date_order, encoding))
    spec, result = initialise(TrainingFile(file), assign_roles(file, choices), target, KafkaSettings())
    if as_json:
        print_json(result)
    else:
        console().print(init_tables(spec, result))
