"""What every part of the settings shares."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Unknown keys are errors. The docstring under a field is its entry in docs/settings.md."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        defer_build=True,
    )
