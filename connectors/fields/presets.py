"""Ready settings for the JSON of well-known trackers."""

from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

from trodden.connectors.fields.plans import Planner
from trodden.core.decoding import DecodingSettings
from trodden.core.errors import UsageError, suggest


@cache
def presets() -> dict[str, dict[str, Any]]:
    import tomllib

    return tomllib.loads(files("trodden.connectors").joinpath("presets.toml").read_text())


def preset_named(name: str) -> DecodingSettings:
    if name.lower() not in presets():
        raise UsageError(f"unknown preset {name!r:.80}; {suggest(name, presets())}")
    preset = DecodingSettings.parse(presets()[name.lower()])
    return preset_named(preset.preset) if preset.preset else preset


def apply_preset(planner: Planner, name: str | None) -> None:
    """Put the preset beneath the planner's own settings."""
    if name:
        own, preset = planner.settings, preset_named(name)
        planner.implied = dict(preset.fields)
        planner.settings = replace(
            own,
            time="receipt" if "receipt" in (own.time, preset.time) else "event",
            input_format=own.input_format or preset.input_format,
            records=own.records or preset.records,
            skip_if=(*own.skip_if, *preset.skip_if),
        )
