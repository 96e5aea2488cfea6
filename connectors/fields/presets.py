"""Presets, which are ready settings for the JSON of well-known trackers, and the check of all decoding settings."""

import re
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

from trodden.connectors.fields.expressions import Parser
from trodden.connectors.fields.mapping import FieldMapper
from trodden.connectors.parsing.geometry import transformer_from
from trodden.core.errors import UsageError, suggest
from trodden.core.events import Origin
from trodden.core.kind import Kind
from trodden.core.options.common import DecodingSettings, Settings

_KEY = re.compile(r"(?<![\w.-])(?!(?:if|and|is)\b)[^\W\d][\w.-]*")


@cache
def presets() -> dict[str, dict[str, Any]]:
    import tomllib

    return tomllib.loads(files("trodden.connectors").joinpath("presets.toml").read_text())


def _entry(name: str) -> dict[str, Any]:
    if name.lower() not in presets():
        raise UsageError(f"unknown preset {name!r:.80}; {suggest(name, presets())}")
    entry = presets()[name.lower()]
    return _entry(entry["preset"]) if "preset" in entry else entry


def preset_named(name: str) -> DecodingSettings:
    return DecodingSettings.parse({key: value for key, value in _entry(name).items() if key != "message"})


def message_template(name: str) -> str:
    """Return the JSON of one event in the preset's shape, with the placeholders that presets.toml lists."""
    return str(_entry(name)["message"])


def apply_preset(mapper: FieldMapper, name: str | None) -> None:
    """Put the preset beneath the mapper's own settings."""
    if name:
        own, preset = mapper.settings, preset_named(name)
        mapper.implied, mapper.has_preset = dict(preset.fields), True
        mapper.settings = replace(
            own,
            time="receipt" if "receipt" in (own.time, preset.time) else "event",
            input_format=own.input_format or preset.input_format,
            records=own.records or preset.records,
            skip_if=(*own.skip_if, *(_widened(rule, own) for rule in preset.skip_if)),
        )


def _widened(rule: str, own: DecodingSettings) -> str:
    """If a rule leaves out the messages with no position, let it look for one under the other likely keys too."""
    if not (match := re.fullmatch(r"([\w.| -]+) is empty", rule)) or " and " in rule:
        return rule
    keys = match[1].split(" | ")
    keys += [key.removesuffix("itude") for key in keys if key.endswith("latitude")] + ["lat", "latitude"]
    keys += [key for name, place in own.fields if name in ("lat", "place") for key in _KEY.findall(place)]
    return f"{' | '.join(dict.fromkeys(keys))} is empty"


def check_settings(kind: Kind[Any, Any], settings: Settings) -> None:
    """Refuse the settings that no input could make right, before any is read."""
    if settings.preset:
        preset_named(settings.preset)
    mapper = FieldMapper(kind, settings, Origin("", is_file=False))
    if not mapper.kind.has_open_fields:
        mapper.fields({})
    if settings.crs:
        transformer_from(settings.crs)
    parser = Parser((), {})
    for _, place in settings.fields:
        parser.expression(place)
    for condition in settings.skip_if:
        parser.condition(condition)
