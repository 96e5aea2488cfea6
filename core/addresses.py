"""IP addresses as access logs write them."""

import re

IPV4 = r"\d{1,3}(?:\.\d{1,3}){3}"
IPV6 = r"(?:[0-9a-fA-F]{1,4}:){7}[0-9a-fA-F]{1,4}|[0-9a-fA-F:]{0,39}::[0-9a-fA-F:.]{1,45}"
_PRIVATE = re.compile(
    r"(?i)(::ffff:)?(10|127|0|192\.168|169\.254|172\.(1[6-9]|2\d|3[01])|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7]))\."
    r"|::1$|f[cde]\w\w:|-?$|unix:"
)


def is_private(address: str) -> bool:
    return bool(_PRIVATE.match(address))
