"""IP addresses as access logs write them."""

import re
from contextlib import suppress
from functools import cache
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

IPV4 = r"\d{1,3}(?:\.\d{1,3}){3}"
IPV6 = r"(?:[0-9a-fA-F]{1,4}:){7}[0-9a-fA-F]{1,4}|[0-9a-fA-F:]{0,39}::[0-9a-fA-F:.]{1,45}"
_PRIVATE = re.compile(
    r"(?i)(::ffff:)?(10|127|0|192\.168|169\.254|172\.(1[6-9]|2\d|3[01])|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7]))\."
    r"|::1$|f[cde]\w\w:|-?$|unix:"
)
_CLOUDFLARE = [
    "103.21.244.0/22",
    "103.22.200.0/22",
    "103.31.4.0/22",
    "104.16.0.0/13",
    "104.24.0.0/14",
    "108.162.192.0/18",
    "131.0.72.0/22",
    "141.101.64.0/18",
    "162.158.0.0/15",
    "172.64.0.0/13",
    "173.245.48.0/20",
    "188.114.96.0/20",
    "190.93.240.0/20",
    "197.234.240.0/22",
    "198.41.128.0/17",
    "2400:cb00::/32",
    "2405:8100::/32",
    "2405:b500::/32",
    "2606:4700::/32",
    "2803:f800::/32",
    "2a06:98c0::/29",
    "2c0f:f248::/32",
]
_CLOUDFLARE_STARTS = tuple(network[:4] for network in _CLOUDFLARE)


def is_proxy(address: str) -> bool:
    """Tell whether an address is private or Cloudflare's, and so no visitor's from the internet."""
    return bool(_PRIVATE.match(address)) or is_cloudflare(address)


def is_cloudflare(address: str) -> bool:
    with suppress(ValueError):
        if address.startswith(_CLOUDFLARE_STARTS):  # which spares most addresses the parsing
            parsed = ip_address(address)
            return any(parsed in network for network in _networks())
    return False


@cache
def _networks() -> list[IPv4Network | IPv6Network]:
    return list(map(ip_network, _CLOUDFLARE))
