"""What is wrong just now. Each problem is logged when it starts and when it ends, and not in between."""

import logging

log = logging.getLogger("trodden")


class Health:
    def __init__(self) -> None:
        self.problems: dict[str, str] = {}
        """A sentence for each part that is not working."""
        self._logged: dict[str, str] = {}

    def waiting(self, part: str, sentence: str) -> None:
        """An ordinary stage of starting up."""
        self.problems[part] = sentence

    def failed(self, part: str, sentence: str) -> None:
        self.problems[part] = sentence
        if self._logged.get(part) != sentence:
            self._logged[part] = sentence
            log.error("%s: %s", part, sentence)

    def fine(self, part: str) -> None:
        self.problems.pop(part, None)
        if self._logged.pop(part, None):
            log.info("%s: working again", part)
