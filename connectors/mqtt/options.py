"""The [mqtt] options, the `Broker` that they resolve to, and the session that is kept from one run to the next."""

import json
import os
import secrets
import ssl
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from trodden.connectors.sinks import replace_file
from trodden.core.errors import UsageError
from trodden.core.options.base import TEXT, Options, choice, option, option_set, whole
from trodden.core.times import POSITIVE_DURATION, SECOND

PASSWORD_VARIABLE = "TRODDEN_MQTT_PASSWORD"
EMBEDDED = "embedded"
_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}


@option_set
class MqttOptions(Options):
    url: str = option(
        replace(TEXT, is_secret=True),
        "mqtt://127.0.0.1:1883",
        'The broker: mqtt://, mqtts://, ws://, wss://, or "embedded".',
    )
    protocol: str = option(choice("auto", "5", "3.1.1"), "auto", "The MQTT version; auto is 5 if the broker has it.")
    username: str | None = option(TEXT, None, f"Its password is in ${PASSWORD_VARIABLE} or password_file.")
    password_file: str | None = option(TEXT, None, "A file that holds the password.")
    ca_file: str | None = option(TEXT, None, "The certificates to trust instead of the system's.")
    cert_file: str | None = option(TEXT, None, "Our own certificate, for a broker that asks for one.")
    key_file: str | None = option(TEXT, None, "The key of cert_file, unless it is in that file.")
    client_id: str | None = option(TEXT, None, "By default one is made up and kept in the state folder.")
    keepalive: int = option(POSITIVE_DURATION, "20s", "A connection silent for twice this long is given up.")
    embedded_port: int = option(whole(1, 65535), 1883, "The embedded broker's port on 127.0.0.1.")

    def __repr__(self) -> str:
        return "MqttOptions()"  # the URL may hold a password

    def __post_init__(self) -> None:
        if not SECOND <= self.keepalive <= 65535 * SECOND:
            raise UsageError("keepalive must be from 1s to 18h")

    def broker(self, folder: Path) -> "Broker":
        """Resolve the options, reading the files that they name relative to `folder`."""
        embedded = self.url == EMBEDDED
        try:
            url = urlsplit(f"mqtt://127.0.0.1:{self.embedded_port}" if embedded else self.url)
            host, port = url.hostname, url.port or _PORTS[url.scheme]
        except (KeyError, ValueError):
            host = None
        if not host or url.fragment or "@" in url.path + url.query:  # not quoted, since it may hold a password
            raise UsageError('url must be like mqtt://host:1883 (or mqtts://, ws://, wss://), or "embedded"')
        secure = url.scheme in ("mqtts", "wss")
        if not secure and (self.ca_file or self.cert_file):
            raise UsageError("ca_file and cert_file need a url that starts with mqtts:// or wss://")
        return Broker(
            address=f"{url.scheme}://{url.netloc.rpartition('@')[2]}",
            host=host,
            port=port,
            websocket_path=(url.path or "/mqtt") + (url.query and f"?{url.query}") if "ws" in url.scheme else None,
            username=self.username or unquote(url.username or "") or None,
            password=read_secret(folder, self.password_file, PASSWORD_VARIABLE) or unquote(url.password or "") or None,
            tls=self._tls(folder) if secure else None,
            # The embedded broker cannot pass a message with MQTT 5 properties to a client of 3.1.1.
            protocols=("5",) if embedded else ("5", "3.1.1") if self.protocol == "auto" else (self.protocol,),
            keepalive=self.keepalive // SECOND,
        )

    def _tls(self, folder: Path) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file and folder / self.ca_file)
            if self.ca_file:
                # Python 3.13 would refuse an authority without the keyUsage extension, which is how Mosquitto's
                # manual makes one. The chain and the host's name are verified all the same.
                context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if self.cert_file:
                context.load_cert_chain(folder / self.cert_file, self.key_file and folder / self.key_file, password="")
        except OSError as error:
            raise UsageError(f"ca_file, cert_file or key_file cannot be used: {error.strerror}") from None
        return context


@dataclass(frozen=True, kw_only=True)
class Broker:
    address: str
    """The URL without any secret, for the log and the status."""
    host: str
    port: int
    websocket_path: str | None = field(repr=False)
    username: str | None
    password: str | None = field(repr=False)
    tls: ssl.SSLContext | None
    protocols: tuple[str, ...]
    """To be tried in this order."""
    keepalive: int


def read_secret(folder: Path, file: str | None, variable: str) -> str | None:
    if not file:
        return os.environ.get(variable) or None
    try:
        secret = (folder / file).read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    if not secret:
        raise UsageError(f"{file} is empty")
    return secret


class Session:
    """Our client id and subscriptions. They are kept outside the store, so a restored backup gets its own session."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "mqtt-session.json"
        self.client_id, self.filters = f"trodden{secrets.token_hex(8)}", []
        self.is_kept: bool | None = None
        """Whether the broker has ever resumed this session. None until the first reconnect."""
        try:
            saved = json.loads(self._path.read_text())
            self.client_id, self.filters = saved["client_id"], list(map(str, saved["filters"]))
            self.is_kept = saved.get("is_kept")
        except FileNotFoundError:
            self.save([])
        except (ValueError, LookupError, TypeError):
            raise UsageError(f"{self._path} is damaged; delete it to start a new session with the broker") from None

    def save(self, filters: list[str]) -> None:
        self.filters = filters
        saved = {"client_id": self.client_id, "filters": filters, "is_kept": self.is_kept}
        replace_file(self._path, [json.dumps(saved).encode()], durable=True)
        self._path.chmod(0o600)
