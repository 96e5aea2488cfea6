import subprocess
import sys
import tomllib

import click
import pytest

from tests.daemon.fleet import FLEET
from trodden.core.errors import UsageError
from trodden.daemon.cli.commands import trodden
from trodden.daemon.cli.common import url_flag
from trodden.daemon.config.load import ConfigError, load_config, parse_config

MQTT = '[mqtt]\nurl = "mqtt://127.0.0.1"\n'
REPORT = "[streams.fleet.reports.now]\n"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "streams: there is none"),
        ("[stream.fleet]", "stream: unknown key; did you mean streams?"),
        ('listen = "x"\n' + FLEET, "listen: listen belongs under [service]"),
        ('[streams]\nkind = "routes"', "streams.kind: belongs in a table with a name"),
        ('[streams."a/b"]', "streams.a/b: a name has"),
        ("[streams.fleet]", "streams.fleet: needs a kind"),
        (FLEET.replace("routes", "route"), "did you mean routes?"),
        (FLEET + "min_suport = 2", "streams.fleet.min_suport: unknown option 'min_suport'; did you mean min_support?"),
        (FLEET + 'window = "a month"', "streams.fleet.window: window must be a duration"),
        (FLEET + 'every = "1s"', "every belongs under [streams.NAME.reports.NAME]"),
        (FLEET + "distance = 5", "distance is an option of colocations"),
        (FLEET + 'zones = "none.geojson"', "zones: cannot read none.geojson"),
        (FLEET + 'topics = ["a"]', "streams.fleet.topics: needs an [mqtt] section"),
        (FLEET + 'preset = "owntrack"', "did you mean owntracks?"),
        (FLEET + '[streams.fleet.fields]\nlatt = "a"', "did you mean lat?"),
        (MQTT + FLEET + 'topics = ["a/#/b"]', "# only as the last"),
        (MQTT + FLEET + 'topics = ["{region}/{devcie}"]', "{devcie} is no field; did you mean {device}?"),
        (FLEET + REPORT + "resolution = 8", "streams.fleet.reports.now.resolution: resolution is a setting"),
        (FLEET + "min_devices = 3\n" + REPORT + "min_devices = 2", "cannot go below"),
        (FLEET + REPORT + 'send_to = "a.json"', "send_to takes mqtt:TOPIC"),
        (FLEET + REPORT + 'send_to = "file:a.xml"', "names no format"),
        (MQTT + FLEET + REPORT + 'send_to = "mqtt:a/#"', "with + or #"),
        (FLEET + 'files = "*.csv"\n' + REPORT + 'send_to = "file:a.csv"', "follows as its input"),
        (FLEET + REPORT + 'send_to = ["file:a.csv", "file:a.csv"]', "would overwrite each other"),
        (FLEET.replace("routes", "colocations"), "distance"),
        ("[service]\nlisten = 8080\n" + FLEET, "must be HOST:PORT"),
        ('[service]\nlisten = "0.0.0.0:8080"\n' + FLEET, "needs a token"),
        ('[service]\nread_token_file = "config.toml"\n' + FLEET, "a token must have"),
        ('[mqtt]\nurl = "http://me:secret@host"\n' + FLEET, "mqtt: url must be like"),
        ('[mqtt]\nurl = "mqtt://me:sec/ret@host"\n' + FLEET, "mqtt: url must be like"),
        ('[mqtt]\nurl = ["mqtt://me:secret@host"]\n' + FLEET, "mqtt.url: url must be text"),
        (MQTT + 'password = "secret"\n' + FLEET, "did you mean password_file?"),
        (MQTT + 'ca_file = "ca.pem"\n' + FLEET, "need a url that starts with mqtts://"),
    ],
)
def test_each_fault_is_named_with_its_key(text, fault, tmp_path):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(ConfigError) as raised:
        load_config(tmp_path / "config.toml")
    assert any(fault in found for found in raised.value.faults), raised.value.faults
    assert "secret" not in str(raised.value.faults)


def test_one_value_for_both_tokens_is_refused(tmp_path):
    (tmp_path / "token").write_text("a-token-of-some-length")
    (tmp_path / "config.toml").write_text('[service]\nread_token_file = "token"\nwrite_token_file = "token"\n' + FLEET)
    with pytest.raises(ConfigError, match="must differ"):
        load_config(tmp_path / "config.toml")


def test_one_run_names_every_fault(tmp_path):
    with pytest.raises(ConfigError, match="and 2 more"):
        parse_config(tomllib.loads(f"{FLEET}top = -1\nfill = 'far'\n{REPORT}every = 0"), tmp_path)


def test_a_report_inherits_the_streams_defaults_and_may_replace_its_start(tmp_path):
    text = f'{FLEET}min_support = 7\nsince = 2024-01-01\ninput_timezone = "Asia/Tokyo"\n{REPORT}last = "1h"'
    shown = parse_config(tomllib.loads(text), tmp_path).streams["fleet"].reports["now"].query.shown()
    assert {"min_support": 7, "last": 3600, "timezone": "Asia/Tokyo", "top": 100}.items() <= shown.items()
    assert "since" not in shown


def test_a_config_saved_by_windows_is_read_or_refused_with_the_cause(tmp_path):
    (path := tmp_path / "config.toml").write_text(FLEET, "utf-8-sig", newline="\r\n")
    assert list(load_config(path).streams) == ["fleet"]
    path.write_text(FLEET, "utf-16")
    with pytest.raises(UsageError, match="not UTF-8"):
        load_config(path)


@pytest.mark.parametrize(
    ("modules", "heavy"),
    [
        ("start, mine, client, replay", {"numba", "numpy", "pyarrow", "msgspec"}),
        ("check, store", {"numba", "fastapi", "aiomqtt"}),
    ],
)
def test_subcommands_start_without_what_is_slow_to_load(modules, heavy):
    script = f"import sys; from trodden.daemon.cli import {modules}; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


LABELLED = f'{FLEET}labels = "stops.txt"\n{REPORT}'


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (LABELLED + 'view = "journeys"\nhaving = "median_secnds > 5"', "did you mean median_seconds?"),
        (LABELLED + 'view = "journeys"\nhaving = "median_seconds_change > 5"', "it needs compare"),
        (LABELLED + 'view = "journeys"\nstarts_with = "Depott"', "did you mean Depot?"),
        (LABELLED + 'contains = "Depott"', "did you mean Depot?"),
        (LABELLED + 'view = "journeys"\nstarts_with = "Depot"\nends_with = "s0123456789"\nhaving = "km > 1"', ""),
        (FLEET + REPORT + 'view = "segments"\ncontains = "a given place"', ""),
        (FLEET + REPORT + 'contains = "a given place"', ""),
        (FLEET.replace("routes", "ranges") + REPORT + 'select = "medoids"\nhaving = "members > 1"', ""),
    ],
)
def test_check_tries_the_measures_and_places_that_a_report_names(text, fault, tmp_path, capsys):
    (tmp_path / "stops.txt").write_text("name,lat,lon\nDepot,48.1,11.5\n")
    (tmp_path / "config.toml").write_text(text)
    assert trodden.main(["check", str(tmp_path / "config.toml")], standalone_mode=False) == 2 * bool(fault)
    said = capsys.readouterr().err
    assert fault in said and ("streams.fleet.reports.now: " in said) == bool(fault)


def test_a_query_goes_to_the_address_in_the_config_though_its_daemon_is_stopped(tmp_path, monkeypatch):
    (tmp_path / "config.toml").write_text('[service]\nlisten = "0.0.0.0:8123"\n' + FLEET)
    monkeypatch.chdir(tmp_path)
    assert url_flag().get_default(click.Context(click.Command("query"))) == "http://127.0.0.1:8123"
