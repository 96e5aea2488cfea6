import gzip
import json
from datetime import UTC, datetime
from urllib.parse import quote, quote_plus

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trodden
from tests.connectors.kinds import CLICKS
from tests.connectors.support import column, faults, read, rows
from trodden.connectors.decoded import merged
from trodden.connectors.positions import is_of_first_release
from trodden.connectors.tail import Follower
from trodden.core.errors import UsageError
from trodden.core.options.common import Settings
from trodden.core.times import SECOND

PHONE, START = "Mozilla/5.0 (iPhone) Mobile", 1778745600
REQUESTS = [
    ("198.51.100.1", "GET", "/a?utm_source=mail", 200, PHONE),
    ("2001:db8::7", "GET", "/b", 304, "Firefox 9"),
    ("198.51.100.1", "POST", "/a", 200, PHONE),
    ("198.51.100.1", "GET", "/a", 404, PHONE),
    ("198.51.100.1", "GET", "/a.css", 200, PHONE),
    ("198.51.100.3", "GET", "/a", 200, "Googlebot/2.1"),
]
COMBINED = '[{local}] "{method} {url} HTTP/1.1" {status} 5 "-" "{agent}"'
AWS = (
    "{iso} app/x {ip}:50123 10.0.0.5:80 0.1 0.1 0.1 {status} - 3 5 "
    '"{method} https://shop.example:443{url} HTTP/2.0" "{agent}" - -'
)
IIS = "#Software: IIS\r\n#Fields: date time cs-method cs-uri-stem cs-uri-query c-ip cs(User-Agent) sc-status\r\n"
CLOUDFRONT = "#Fields: date time c-ip cs-method cs-uri-stem sc-status cs(User-Agent) cs-uri-query x-forwarded-for\n"


LAYOUTS = {  # the start of the file, a line, and access_log_format
    "combined": ("", "{ip} - - " + COMBINED, None),
    "jetty": ("", "{ip} -  -  " + COMBINED, None),
    "forwarded last": ("", "10.0.0.5 - - " + COMBINED + ' "{ip}, 203.0.113.9"', None),
    "forwarded last, from a CDN": ("", "203.0.113.9 - - " + COMBINED + ' "unknown, {ip}"', None),
    "forwarded after an upstream": ("", "10.0.0.5 - - " + COMBINED + ' "10.0.0.6:80" rt=0.1 xff="{ip}"', None),
    "forwarded first": ("", "{ip}, 203.0.113.9 - - " + COMBINED, None),
    "forwarded before the proxy": ("", "{ip} 10.0.0.5 - - " + COMBINED, None),
    "forwarded in quotes": ("", '"{ip}, 10.0.0.4" 10.0.0.5 - - ' + COMBINED, None),
    "not forwarded": ("", "{ip} - - " + COMBINED + ' "-" 203.0.113.9', None),
    "traefik": ("", "{ip} - - " + COMBINED + ' 7 "shop@docker" "http://172.17.0.2:80" 3ms', None),
    "application load balancer": ("", "h2 " + AWS, None),
    "classic load balancer": ("", AWS, None),
    "nginx proxy manager": (
        "",
        '[{local}] - 502, 200 {status} - {method} https shop.example "{url}" [Client {ip}] [Length 5] [Gzip -] '
        '[Sent-to 10.0.0.5] "{agent}" "-"',
        None,
    ),
    "iis": (IIS, "{date} {clock} {method} {stem} {query} {ip} {plus} {status}\r", None),
    "cloudfront": (CLOUDFRONT, "{date}\t{clock}\t10.1.1.1\t{method}\t{stem}\t{status}\t{twice}\t{query}\t{ip}", None),
    "caddy": (
        '{"level": "info", "ts": 1, "msg": "serving"}\n',
        '{{"ts": {unix}.0, "request": {{"remote_ip": "10.0.0.5", "method": "{method}", "uri": "{url}", "headers": '
        '{{"User-Agent": ["{agent}"], "X-Forwarded-For": ["{ip}"]}}}}, "user_id": "", "status": {status}}}',
        None,
    ),
    "traefik as JSON": (
        "",
        '{{"ClientHost": "{ip}, 10.0.0.4", "DownstreamStatus": {status}, "RequestMethod": "{method}", '
        '"RequestPath": "{url}", "StartUTC": "{iso}", "request_User-Agent": "{agent}", "time": 1, "seq": {unix}}}',
        None,
    ),
    "nginx as JSON": (
        "",
        '{{"time_local": "{local}", "remote_addr": "{ip}", "request": "{method} {url} HTTP/1.1", "status": "{status}", '
        '"http_user_agent": "{agent}", "http_x_forwarded_for": ""}}',
        None,
    ),
    "nginx's notation": (
        "",
        "{local} 10.0.0.5 {ip}, 10.0.0.4 {method} https://shop.example{url} {status}|{agent}",
        "log_format own '$time_local $remote_addr $http_x_forwarded_for '\n"
        " '$request_method $scheme://$host$uri$is_args$args $status|${http_user_agent}';",
    ),
    "nginx's notation for JSON": (
        "",
        '{{"t":"{iso}","who":"{ip}","ua":"{agent}","what":"{method} {url} HTTP/2","got":{status}}}',
        '{"t":"$time_iso8601","who":"$remote_addr","ua":"$http_user_agent","what":"$request","got":$status}',
    ),
    "Apache's notation": (
        "",
        '{status} [{local}] {ip} {method} {url} HTTP/1.1 "{agent}" 51',
        r'LogFormat "%>s %t %{X-Real-IP}i %r \"%{User-agent}i\" %D" own',
    ),
}


def log(name):
    start, line, _ = LAYOUTS[name]
    for second, (ip, method, url, status, agent) in enumerate(REQUESTS, START):
        moment, (stem, _, query) = datetime.fromtimestamp(second, UTC), url.partition("?")
        times = {
            "local": "%d/%b/%Y:%H:%M:%S +0000",
            "iso": "%Y-%m-%dT%H:%M:%SZ",
            "date": "%Y-%m-%d",
            "clock": "%H:%M:%S",
        }
        values = {"ip": ip, "method": method, "url": url, "status": status, "agent": agent, "unix": second}
        values |= {"stem": stem, "query": query or "-", "plus": quote_plus(agent), "twice": quote(quote(agent))}
        start += line.format(**values, **{name: moment.strftime(form) for name, form in times.items()}) + "\n"
    return start


def read_log(folder, text, **options):
    (folder / "access.log").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read(folder / "access.log", kind=CLICKS, **options)


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_visitors_pages_and_tags(name, tmp_path):
    text = log(name) + "cut short\n"
    decoded = read_log(tmp_path, text, access_log_format=LAYOUTS[name][2], tags="platform,utm_source")
    assert rows(decoded, "user", "time", "item", "#platform", "#utm_source", "session") == [
        (f"198.51.100.1 {PHONE}", START * SECOND, "/a", "mobile", "mail", None),
        ("2001:db8::7 Firefox 9", (START + 1) * SECOND, "/b", "desktop", None, None),
    ]
    assert decoded.ignored == {"not_get": 1, "error": 1, "asset": 1, "bot": 1}
    assert faults(decoded) == [(text.count("\n"), "bad_row")]


@pytest.mark.parametrize("name", LAYOUTS)
@settings(max_examples=15)
@given(edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), st.text('"\n\r ,[é', max_size=3)), min_size=1))
def test_damage_gives_events_or_one_sentence(name, tmp_path_factory, edits):
    text = log(name)
    for where, length, replacement in edits:
        start = int(where * len(text))
        text = text[:start] + replacement + text[start + length :]
    try:
        decoded = read_log(tmp_path_factory.getbasetemp(), text, input_format="log", access_log_format=LAYOUTS[name][2])
    except UsageError as error:
        assert "\n" not in str(error)
    else:
        decoded.events.validate(full=True)


def test_a_w3c_log_may_change_its_fields(tmp_path):
    text = (
        log("iis")
        + "#Fields: c-ip date time cs-uri-stem cs-method sc-status\n10.1.1.1 2026-05-14 09:00:00 /c GET 200\n"
    )
    assert column(read_log(tmp_path, text), "item") == ["/a", "/b", "/c"]


def test_fields_can_name_the_servers_own_variables(tmp_path):
    assert column(read_log(tmp_path, log("caddy"), fields="user=request.remote_ip"), "user") == ["10.0.0.5"] * 2
    options = {"access_log_format": "$msec $remote_addr $cookie_id $uri", "fields": "user=cookie_id"}
    assert rows(read_log(tmp_path, f"{START}.5 ::1 u7 /a\n", **options), "user", "item") == [("u7", "/a")]
    with pytest.raises(UsageError, match=r"needs a variable such as \$time_iso8601"):
        read_log(tmp_path, "::1 /a\n", access_log_format="$remote_addr $uri")


def test_clicks_with_their_own_user_are_no_log(tmp_path):
    click = {"user": "u", "time": START, "ip": "::1", "method": "POST", "url": "/a", "status": 500, "item": "a"}
    assert column(read_log(tmp_path, json.dumps(click) + "\n"), "user") == ["u"]


def test_a_proxy_that_hides_its_visitors_is_named(tmp_path):
    text = log("combined").replace("198.51.100.1", "10.0.0.5").replace("2001:db8::7", "10.0.0.5")
    (path := tmp_path / "access.log").write_text(text)
    for view in "patterns", "sessions":
        assert "X-Forwarded-For" in trodden.mine("paths", path, view=view)["notes"][-1]
    path.write_text(text + log("combined"))
    assert not trodden.mine("paths", path)["notes"]


@pytest.mark.parametrize(
    ("peer", "forwarded", "cause"),
    [
        ("203.0.113.9", "", "one address"),
        ("172.70.1.{}", "", "Cloudflare"),
        ("2606:4700::{}", "", "Cloudflare"),
        ("172.70.1.{}", ' "203.0.113.{}"', None),
        ("172.72.1.{}", "", None),
    ],
)
def test_a_public_proxy_is_named_too(peer, forwarded, cause, tmp_path):
    line = f'{peer} - - [14/May/2024:08:00:00 +0000] "GET / HTTP/1.1" 200 1 "-" "Firefox/{{}}"{forwarded}\n'
    (path := tmp_path / "access.log").write_text("".join(line.format(n, n, n) for n in range(1, 9)))
    notes = trodden.mine("paths", path, view="sessions")["notes"]
    assert cause in notes[0] if cause else not notes


def test_a_page_that_no_event_has_may_be_a_request_that_was_left_out(tmp_path):
    def note(data, **options):
        return trodden.mine("sequences", data, view="funnel", steps="/*,/pay", **options)["notes"][0]

    (path := tmp_path / "access.log").write_text(log("combined"))
    assert note(path).endswith(" If it is a form's POST or a redirect, set keep_requests = not_get,redirect.")
    assert note(path, keep_requests="bot,not_get").endswith("a redirect, set keep_requests = bot,not_get,redirect.")
    assert "keep_requests" not in note(path, keep_requests="not_get,redirect") + note([["/a", "/b"]])


def test_lines_that_the_first_release_has_read_keep_their_user_whenever_they_come_again(tmp_path):
    assert is_of_first_release(msgspec.msgpack.encode({"origin": "access.log", "whole_size": -1}))
    stored = {}

    def users(name, newest=None):
        (tmp_path / name).write_bytes(gzip.compress(log("forwarded last").encode()))
        changes = list(Follower([str(tmp_path / name)], CLICKS, Settings(), stored, newest).poll(2**60))
        stored.update((key, held) for change in changes for key, held in change.positions.items() if held)
        return [user.split()[0] for user in column(merged([change.decoded for change in changes]), "user")]

    assert users("a.gz") == ["198.51.100.1", "2001:db8::7"]
    assert not any(map(is_of_first_release, stored.values()))
    assert users("b.gz", newest=START * SECOND) == users("c.gz") == ["10.0.0.5", "2001:db8::7"]
