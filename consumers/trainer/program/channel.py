"""Standard output as a line of JSON for each report, which no library's chatter can reach."""

import os
from collections.abc import Callable

import msgspec


def open_channel() -> Callable[[object], None]:
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def report(news: object) -> None:
        channel.write(msgspec.json.encode(news) + b"\n")
        channel.flush()

    return report
