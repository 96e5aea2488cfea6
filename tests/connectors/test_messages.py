import json
from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.connectors.kinds import CLICKS, POINTS
from tests.connectors.support import at, column, rows, settings_for
from trodden.connectors.decoded import Message, merged
from trodden.connectors.fields.expressions import Parser
from trodden.connectors.fields.presets import presets
from trodden.connectors.limits import MAX_MESSAGE_BYTES
from trodden.connectors.messages import MessageDecoder
from trodden.connectors.mqtt.topics import TopicPattern
from trodden.core.errors import UsageError
from trodden.core.kinds import kind_named

NOW = at("2026-05-14T09:00")
ISO, UNIX, TIME = "2026-05-14T08:00:00Z", 1778745600, at("2026-05-14T08:00")
FIX = {"time": UNIX, "lat": 48.5, "lon": 11.25}


def message(payload, topic="gps/van", retained=False):
    text = payload if isinstance(payload, str | bytes) else json.dumps(payload)
    return Message(topic, text if isinstance(text, bytes) else text.encode(errors="surrogatepass"), retained)


def decoder(kind=POINTS, topics=("gps/{device}",), **settings):
    return MessageDecoder(kind, settings_for(kind, settings), topics)


def decode(*payloads, **settings):
    return decoder(**settings).decode(list(map(message, payloads)), NOW)


def test_a_message_is_an_object_an_array_or_lines():
    decoded = decode(FIX, [FIX, FIX], f"{json.dumps(FIX)}\n{{oops\n{json.dumps(FIX)}", {**FIX, "device": "other"})
    assert (rows(decoded), decoded.rejected) == ([("van", TIME, 48.5, 11.25)] * 6, {"bad_json": 1})


@pytest.mark.parametrize(
    ("payload", "reason", "detail"),
    [
        (b"online", "bad_json", "not a JSON object"),
        (b'{"lat": 1,\n"a": [\n{"time": 1, "lat": 1, "lon": 1}\n', "bad_json", "not JSON"),
        (b"[" * 100_000, "bad_json", "nested too deeply"),
        (b"[1]", "bad_json", "not an object"),
        (b" " * MAX_MESSAGE_BYTES + b"{}", "too_large", "16 MiB"),
        ([{str(key): 1} for key in range(10_001)], "too_large", "sets of keys"),
        ({"when": 1, "lat": 1, "lon": 1}, "missing_field", "(when, lat, lon, device)"),
        ({"time": 1, "lat": 1, "lng": 1, "long": 1}, "unclear_field", "'lng' or 'long'"),
        ({**FIX, "lat": True}, "bad_number", "'true'"),
        ({**FIX, "time": [1]}, "bad_time", "a list"),
        ({**FIX, "time": "03/04/2026"}, "bad_time", "time_format"),
        ({**FIX, "lat": 116.5}, "bad_position", "swapped"),
    ],
    ids=lambda value: value if isinstance(value, str) else "payload",
)
def test_a_bad_message_is_counted_and_costs_no_other(payload, reason, detail):
    decoded = decode(FIX, payload, FIX)
    assert (decoded.events.num_rows, decoded.rejected) == (2, {reason: 1})
    assert decoded.samples[0].source == "gps/van"
    assert detail in decoded.samples[0].detail


def test_a_column_that_a_rule_tests_is_still_its_field():
    decoded = decode(FIX, {**FIX, "lat": 0}, skip_if=["lat = 0", "device = test"])
    assert (rows(decoded), decoded.ignored) == ([("van", TIME, 48.5, 11.25)], {"skipped": 1})


def test_the_time_of_receipt_is_never_given_to_a_retained_message():
    untimed = {"lat": 1, "lon": 1}
    batch = [message(untimed), message(untimed, retained=True), message(FIX, retained=True), message(b"")]
    decoded = decoder(time="receipt").decode(batch, NOW)
    assert (column(decoded, "time"), decoded.ignored) == ([NOW, TIME], {"retained": 1, "empty_message": 1})
    assert decoder().decode(batch, NOW).rejected == {"missing_field": 1}
    assert decoder().decode([message({"time": 1}, retained=True)], NOW).rejected == {"missing_field": 1}


def test_nested_intervals_follow_each_messages_own_shape():
    kind = kind_named("ranges").load()
    decoded = decode({"t": {"min": 1, "max": 2}}, {"t": {"low": 3, "high": 4}}, {"t": [5, 6]}, kind=kind)
    assert rows(decoded, "name0", "low0", "high0") == [("t", 1, 2), ("t", 3, 4), ("t", 5, 6)]


@pytest.mark.parametrize("name", ["a|b", "rain if any", "{x}", "path(x)", "name0"])
def test_an_attributes_name_is_no_expression(name):
    decoded = decode({name: [1, 2], "a": 7, "x": 8}, kind=kind_named("ranges").load())
    assert rows(decoded, "name0", "low0", "high0") == [(name, 1, 2)]


KEYS = st.sampled_from(
    ["time", "ts", "lat", "lon", "Lon", "place", "user", "item", "seq", "a", "a_min", "a_max", "\ud800_min"]
)
SCALARS = st.one_of(
    st.sampled_from([None, True, "", " 7", "1,234", "1.5", 1.234, 7, 7.0, UNIX, 10**25, ISO, "13/04/2026", "\ud800"]),
    st.integers(),
    st.floats(),
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=3)
RECORDS = st.builds(
    lambda changes: {**FIX, "user": "u", "item": "i", **changes}, st.dictionaries(KEYS, VALUES, max_size=3)
)
PAYLOADS = st.lists(RECORDS | st.lists(RECORDS, max_size=3) | VALUES | st.binary(max_size=9), min_size=1, max_size=6)


@pytest.mark.parametrize("name", ["points", "clicks", "ranges"])
@given(payloads=PAYLOADS)
def test_no_payload_raises_or_depends_on_another(name, payloads):
    kind = {"points": POINTS, "clicks": CLICKS}.get(name) or kind_named(name).load()
    together, alone = decode(*payloads, kind=kind), merged([decode(payload, kind=kind) for payload in payloads])

    def filled(decoded):
        return [
            {key: value for key, value in row.items() if value is not None}
            for row in kind.unpack(decoded.events).to_pylist()
        ]

    assert (filled(together), together.rejected) == (filled(alone), alone.rejected)
    assert all((sample.detail + sample.input).encode() for sample in together.samples)


PLACE = {"latitude": 48.5, "longitude": 11.25}
PAGE = {"type": "page", "userId": "", "anonymousId": "u", "properties": {"path": "/a"}, "originalTimestamp": ISO}
VENDORS = {  # topic, a message, its device or user, and messages to ignore
    "owntracks": (
        "owntracks/jo/phone",
        {"_type": "location", "tst": UNIX, "created_at": 5, "lat": 48.5, "lon": 11.25, "tid": "j"},
        "jo/phone",
        [{"_type": "transition", **FIX}, {"_type": "lwt"}],
    ),
    "traccar": (
        "positions",
        {"position": {"fixTime": ISO, "deviceTime": 5, "valid": True, **PLACE}, "device": {"id": 1, "uniqueId": "86"}},
        "86",
        [{"position": {"valid": False, **PLACE}}, {"event": {"type": "deviceOnline"}}],
    ),
    "tts": (
        "v3/app/devices/b/up",
        {"end_device_ids": {"device_id": "b"}, "received_at": ISO, "uplink_message": {"decoded_payload": PLACE}},
        "b",
        [{"uplink_message": {"locations": {"user": PLACE}}}],
    ),
    "chirpstack": ("application/1", {"deviceInfo": {"devEui": "a8"}, "time": ISO, "location": PLACE}, "a8", [{}]),
    "flespi": (
        "flespi/1",
        [{"ident": "35", "device.id": 1, "timestamp": UNIX, "position.latitude": 48.5, "position.longitude": 11.25}],
        "35",
        [{"ident": "35", "battery.level": 3}],
    ),
    "teltonika": (
        "35/data",
        {"state": {"reported": {"ts": UNIX * 1000, "latlng": "48.5,11.25"}}},
        "35",
        [{"state": {"reported": {"ts": UNIX, "latlng": "0.000000,0.000000"}}}],
    ),
    "meshtastic": (
        "msh/EU",
        {
            "type": "position",
            "from": 31,
            "timestamp": UNIX,
            "payload": {"latitude_i": 485000000, "longitude_i": 112500000},
        },
        "31",
        ["online", {"type": "position", "payload": {"latitude_i": 0, "longitude_i": 0}}],
    ),
    "hsl": (
        "/hfp/v2/journey/ongoing/vp/bus/0022/01043/1057",
        {"VP": {"tst": ISO, "lat": 48.5, "long": 11.25, "acc": 900}},
        "0022/01043",
        [{"VP": {"lat": None}}],
    ),
    "homeassistant": ("car/attributes", {**PLACE, "time": ISO}, "car", ["not_home", {"name": "Car"}]),
    "gtfs": (
        "feed",
        {
            "header": {"timestamp": UNIX},
            "entity": [{"id": "e1", "vehicle": {"position": PLACE, "vehicle": {"id": "7"}}}],
        },
        "7",
        [{"entity": [{"id": "e2", "alert": {}}]}],
    ),
    "digitraffic": ("vessels-v2/230/location", FIX, "230", [{**FIX, "lat": 91.0}, {"updated": 1}]),
    "segment": ("clicks", PAGE, "u", [{**PAGE, "type": "identify"}]),
    "rudderstack": ("clicks", {"batch": [{**PAGE, "type": "track", "event": "/a", "properties": {}}]}, "u", []),
    "snowplow": (
        "clicks",
        {"data": [{"e": "pv", "duid": "u", "dtm": f"{UNIX}000", "url": "https://shop.example/a?b#c"}]},
        "u",
        [{"data": [{"e": "pp"}]}, {"event": "page_ping"}],
    ),
    "matomo": ("clicks", f"idsite=1&_id=u&cdt={UNIX}&url=https%3A%2F%2Fshop.example%2Fa%3Fb", "u", ["ping=1"]),
    "plausible": ("clicks/u", {"name": "pageview", "url": "https://shop.example/a", "time": ISO}, "u", []),
}


@pytest.mark.parametrize("preset", presets())
def test_presets(preset):
    topic, payload, owner, others = VENDORS[preset]
    batch = [message(payload, topic) for payload in (*others, payload)]
    decoded = decoder(CLICKS if owner == "u" else POINTS, ["#"], preset=preset).decode(batch, NOW)
    if owner == "u":
        assert rows(decoded, "user", "time", "item") == [(owner, TIME, "/a")]
    else:
        assert rows(decoded) == [(owner, TIME, 48.5, 11.25)]
    assert (decoded.rejected, decoded.ignored.total()) == ({}, len(others))


@pytest.mark.parametrize("preset", presets())
def test_a_preset_rejects_an_event_under_other_keys_and_does_not_skip_it(preset):
    is_click = VENDORS[preset][2] == "u"
    payloads = [{"who": "u", "what": "/a"}] if is_click else [{"who": 1, "at": UNIX, **PLACE}, {"who": 1, "lat": 48.5}]
    decoded = decoder(CLICKS if is_click else POINTS, ["#"], preset=preset).decode(list(map(message, payloads)), NOW)
    assert (decoded.ignored, decoded.rejected.total() + decoded.events.num_rows) == ({}, len(payloads))


def test_a_preset_looks_for_a_position_where_the_stream_says():
    def decoded(preset, payload, **fields):
        return decoder(topics=["#"], preset=preset, fields=fields).decode([message(payload)], NOW)

    assert decoded("traccar", {"position": {"fixTime": ISO, "y": 48.5}, "deviceId": 1}).rejected == {"missing_field": 1}
    head = {"deviceInfo": {"devEui": "a8"}, "time": ISO}
    assert decoded("chirpstack", head | {"object": FIX}).rejected == {"missing_field": 1}
    own = {"lat": "object.n if object.ok = 1 and object.n is not empty", "lon": "object.e * 0.01"}
    payload = head | {"object": {"n": 48.5, "e": 1125, "ok": 1}}
    assert rows(decoded("chirpstack", payload, **own)) == [("a8", TIME, 48.5, 11.25)]
    assert decoded("chirpstack", head | {"object": {"battery": 3}}, **own).ignored == {"skipped": 1}


def state_change(entity, **attributes):
    state = {"attributes": PLACE | attributes, "last_updated": ISO}
    return {"event_type": "state_changed", "event_data": {"entity_id": entity, "new_state": state}}


def described(key, encode):
    event = json.dumps({"schema": "iglu:s/unstruct_event", "data": {"schema": "iglu:com.shop/add_to_cart/jsonschema"}})
    return {"data": [{"e": "ue", "duid": "u", "dtm": f"{UNIX}000", key: encode(event)}]}


BIKE = {"end_device_ids": {"device_id": "b"}, "received_at": ISO}
VIEW = f"?idsite=1&_id=u&cdt={UNIX}&url=https://shop.example/a"
NO_VIEWS = ["link=https://b.example", "download=/a.pdf", "idgoal=0", "c_n=banner", "search=boots", "ping=1"]


@pytest.mark.parametrize(
    ("preset", "topic", "payloads", "events"),
    [
        ("plausible", "c/u", [{"n": n, "u": "https://s.example/a"} for n in ("pageview", "engagement")], [(NOW, "/a")]),
        ("matomo", "c", [{"requests": [VIEW, *(f"{VIEW}&{more}" for more in NO_VIEWS)]}], [(TIME, "/a")]),
        ("matomo", "c", [f"{VIEW}&e_c=video&e_a=play&ca=1"], [(TIME, "play")]),
        ("snowplow", "c", [described("ue_pr", str)], [(TIME, "add_to_cart")]),
        (
            "snowplow",
            "c",
            [described("ue_px", lambda t: b64encode(t.encode()).decode().strip("="))],
            [(TIME, "add_to_cart")],
        ),
        ("homeassistant", "ha/device_tracker/jo/attributes", [PLACE], [("jo", NOW, 48.5)]),
        (
            "homeassistant",
            "events",
            [state_change("device_tracker.jo", source_type="gps"), state_change("zone.home"), {"event_type": "call"}],
            [("device_tracker.jo", TIME, 48.5)],
        ),
        (
            "tts",
            "v3/app/devices/b/up",
            [
                BIKE | {"location_solved": {"location": PLACE}},
                BIKE | {"uplink_message": {"decoded_payload": {"lat": 48.5}, "locations": {"frm-payload": PLACE}}},
                BIKE | {"uplink_message": {"locations": {"frm-payload": PLACE}}},
            ],
            [("b", TIME, 48.5)] * 2,
        ),
        ("meshtastic", "msh", [VENDORS["meshtastic"][1] | {"timestamp": 0}], [("31", NOW, 48.5)]),
    ],
)
def test_what_else_the_vendors_send(preset, topic, payloads, events):
    kind, names = (CLICKS, ("time", "item")) if topic[0] == "c" else (POINTS, ("device", "time", "lat"))
    decoded = decoder(kind, ["#"], preset=preset).decode([message(payload, topic) for payload in payloads], NOW)
    assert (rows(decoded, *names), decoded.rejected) == (events, {})


def test_protocol_buffers_are_not_passed_over_unseen():
    [sample] = decode(b"\n\x1d\r\x01\x02", preset="meshtastic").samples
    assert "protocol buffers" in sample.detail


def test_a_form_is_an_event():
    decoded = decoder().decode_body(f"id=7&timestamp={UNIX}&lat=48.5&lon=11.25&batt=80".encode(), "", NOW)
    assert rows(decoded) == [("7", TIME, 48.5, 11.25)]


def test_own_settings_come_before_a_preset_and_a_body_may_name_its_topic():
    payload = VENDORS["owntracks"][1]
    assert column(decode(payload, preset="owntracks", fields="device=tid"), "device") == ["j"]
    body = json.dumps({**payload, "topic": "owntracks/al/tab"}).encode()
    assert column(decoder(preset="OwnTracks").decode_body(body, "application/json", NOW), "device") == ["al/tab"]
    with pytest.raises(UsageError, match="did you mean owntracks"):
        decoder(preset="owntrack")


@given(
    st.lists(st.sampled_from([*"ab.0|{}*()=, ", " if ", " and ", "path(", " is empty", "!=", "@topic", "1e9"])).map(
        "".join
    )
)
def test_any_place_is_parsed_or_refused(place):
    try:
        Parser((), {}).expression(place)
    except UsageError:
        with pytest.raises(UsageError):
            decoder(fields={"lat": place})
    else:
        decoded = decode({**FIX, "a": {"b": [1, "2,3"]}, "b": "4"}, fields={"lat": place})
        assert decoded.events.num_rows + decoded.rejected.total() == 1


@pytest.mark.parametrize(
    ("pattern", "subscription", "matched", "unmatched"),
    [
        ("gps/{device}", "gps/+", {"gps/a b": {"device": "a b"}}, ["gps", "gps/a/b"]),
        ("+/van-{device}/#", "+/+/#", {"a/van-1": {"device": "1"}, "/van-2/x/y": {"device": "2"}}, ["$a/van-1", "a/1"]),
        ("#", "#", {"a/b": {}, "\n": {}}, ["$SYS/x"]),
        ("$share/g/a.b", "$share/g/a.b", {"a.b": {}}, ["axb"]),
    ],
)
def test_topic_patterns(pattern, subscription, matched, unmatched):
    assert decoder(topics=[pattern]).filters == [subscription]
    assert {topic: TopicPattern(pattern).match(topic) for topic in matched} == matched
    assert not any(map(decoder(topics=[pattern]).matches, unmatched))


@pytest.mark.parametrize("pattern", ["", "a/#/b", "a+", "a/{b", "{a}{b}", "{a}/{a}", "a\0", "$share/g"])
def test_bad_topic_patterns(pattern):
    with pytest.raises(UsageError, match="the topic"):
        decoder(topics=[pattern])


def test_bodies_are_json_or_csv_whatever_their_label():
    fix = {**FIX, "device": "van"}
    for body in (json.dumps([fix]), f"device;time;lat;lon\nvan;{ISO};48,5;11,25"):
        decoded = decoder().decode_body(body.encode(), "application/x-www-form-urlencoded", NOW)
        assert rows(decoded) == [("van", TIME, 48.5, 11.25)]
    assert column(decoder(time="receipt").decode_body(b"device,place\na,b\n", "text/csv", NOW), "time") == [NOW]


@pytest.mark.parametrize(
    ("body", "label"),
    [(b"", ""), (b"{", "text/csv"), (b"a,b", "application/json"), (b"a,b\n1,2", "text/csv"), (b"\xef\xbb\xbf", "")],
)
def test_an_unusable_body_is_refused(body, label):
    with pytest.raises(UsageError):
        decoder().decode_body(body, label, NOW)
