"""Refusing the decoding settings that no input could make right, before any is read."""

from typing import Any

from trodden.connectors.fields.parser import Parser
from trodden.connectors.fields.plans import Planner
from trodden.connectors.fields.presets import preset_named
from trodden.core.events import Origin
from trodden.core.kind import Kind
from trodden.core.query import Settings


def check_settings(kind: Kind[Any, Any], settings: Settings) -> None:
    if settings.preset:
        preset_named(settings.preset)
    planner = Planner(kind, settings, Origin("", is_file=False))
    if not planner.has_open_fields:
        planner.fields({})
    parser = Parser((), {})
    for _, place in settings.fields:
        parser.expression(place)
    for condition in settings.skip_if:
        parser.condition(condition)
