"""Our id at the broker and our subscriptions there, from one run to the next."""

import json
import secrets
from pathlib import Path

from trodden.connectors.sinks import replace_file
from trodden.core.errors import UsageError


class Session:
    """It is kept beside the store, so a restored backup gets a session of its own."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "mqtt-session.json"
        self.client_id, self.filters = f"trodden{secrets.token_hex(8)}", []
        try:
            saved = json.loads(self._path.read_text())
            self.client_id, self.filters = saved["client_id"], list(map(str, saved["filters"]))
        except FileNotFoundError:
            self.save([])
        except (ValueError, LookupError, TypeError):
            raise UsageError(f"{self._path} is damaged; delete it to start a new session with the broker") from None

    def save(self, filters: list[str]) -> None:
        self.filters = filters
        replace_file(self._path, [json.dumps({"client_id": self.client_id, "filters": filters}).encode()], durable=True)
        self._path.chmod(0o600)
