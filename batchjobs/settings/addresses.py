"""Where to listen."""

import re

_ADDRESS = re.compile(r"(?:([\w.-]+):|\[([\w:.%]+)\]:)?(\d{1,5})", re.ASCII)


def split_address(address: str) -> tuple[str, int]:
    """A port by itself is on loopback."""
    match = _ADDRESS.fullmatch(address)
    if match is None or int(match[3]) > 65535:
        raise ValueError('should be a host and a port, such as "127.0.0.1:8080"')
    return match[1] or match[2] or "127.0.0.1", int(match[3])
