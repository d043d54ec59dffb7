"""Which machine this is."""

import re
import socket
from urllib.parse import urlsplit

# It is also a worker's usual name, which becomes part of a subject.
MACHINE = re.sub(r"[^\w-]+", "-", socket.gethostname(), flags=re.ASCII).strip("-") or "host"


def is_loopback(url: str) -> bool:
    return bool(
        re.fullmatch(r"localhost|127\.[\d.]+|0\.0\.0\.0|::1?", urlsplit(url).hostname or "")
    )
