"""Keeping a manifest's URLs away from this machine and its network."""

import ipaddress
import socket
from collections.abc import Collection

from media_assets.failures import INVALID, MISSING, TRANSIENT
from media_assets.sources.fetch.downloads import FetchError

_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def checked_addresses(host: str, port: int, allowed: Collection[str]) -> list[str]:
    """Connect to these and never to the name, which could resolve differently the second time."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        cause = TRANSIENT if getattr(error, "errno", None) == socket.EAI_AGAIN else MISSING
        raise FetchError(f"The host {host} cannot be found: {error}. Check its name and the network.", cause) from None
    addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
    name = f"[{host}]" if ":" in host else host
    if not {host, name, f"{name}:{port}"} & set(allowed) and not all(map(is_public, addresses)):
        raise FetchError(
            f"{host} is a loopback, private or link-local address. If a manifest may fetch from it, "
            f"pass allow_hosts=[{host!r}], or --allow-host.",
            INVALID,
        )
    return addresses


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        # Some IPv6 addresses are only wrappers, and reach the IPv4 address inside.
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(str(inner))
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)
