"""Reach a model behind a `url`."""

import re
from functools import cache
from urllib.parse import urlsplit

import httpx

from ...events.pinned import Model
from ...schemas.errors import Unavailable
from .chat import TIMEOUT

# Loading them takes longer than a call to a nearby server.
_certificates = cache(httpx.create_ssl_context)


def client_for(model: Model, key: str | None) -> httpx.AsyncClient:
    url, key = model.url or "", (key or "").strip()
    if model.api_key_env and not key:
        raise Unavailable(f"{model.api_key_env} is not set", fix="export it and submit again")
    # Such a key would fail inside httpx, with an error that quotes it.
    if not re.fullmatch(r"[ -~]*", key):
        problem = f"{model.api_key_env} holds a character that no key has"
        raise Unavailable(problem, fix="copy the key again")
    return httpx.AsyncClient(
        base_url=url,
        headers={"Authorization": f"Bearer {key}"} if key else {},
        timeout=TIMEOUT,
        verify=_certificates(),
        # A proxy from the environment must not see calls to this machine.
        trust_env=urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1"),
    )
