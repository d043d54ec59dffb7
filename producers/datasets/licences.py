"""The licences that a project states, by their SPDX families."""

import re
from collections.abc import Mapping

PERMISSIVE = {"mit", "bsd", "apache", "isc", "psf", "zlib", "cc-by", "public-domain"}

_SIGNS = {
    "gpl": r"\b[AL]?GPL|General Public License",
    "mpl": r"\bMPL\b|Mozilla Public",
    "epl": r"\bE(U)?PL\b|Eclipse Public|European Union Public",
    "restricted": r"proprietary|non-?commercial|\bBY-(NC|ND|SA)|\bBUSL\b|\bSSPL\b",
    "mit": r"\bMIT\b|Permission is hereby granted, free of charge",
    "bsd": r"\b0?BSD\b|Redistribution and use in source",
    "apache": r"\bApache\b",
    "isc": r"\bISC\b|Permission to use, copy, modify, and(/or)? distribute",
    "psf": r"\bPSF\b|Python Software Foundation",
    "zlib": r"\bzlib\b",
    "cc-by": r"\bCC[- ]BY\b|Creative Commons Attribution",
    "public-domain": r"\bUnlicense\b|\bCC0\b|public domain",
}
_STATED = re.compile(
    r"^(?:License(?:-Expression)?: |Classifier: License ::|license(?:\.text)? *= *)(.*)",
    re.MULTILINE,
)
_METADATA = re.compile(r"PKG-INFO|pyproject\.toml|setup\.cfg|[^/]+\.dist-info/METADATA")
_TEXT = re.compile(r"(LICEN[CS]E|COPYING)[^/]*", re.IGNORECASE)


def may_state_a_licence(path: str) -> bool:
    return bool(_METADATA.fullmatch(path) or _TEXT.fullmatch(path))


def licences_of(files: Mapping[str, str]) -> set[str]:
    """Those in its metadata, or else the first that each licence file names, or else `unknown`."""
    metadata = "\n".join(text for path, text in files.items() if _METADATA.fullmatch(path))
    if stated := {*named_in(" ".join(_STATED.findall(metadata)))}:
        return stated
    texts = (text for path, text in files.items() if _TEXT.fullmatch(path))
    return {next(iter(named_in(text)), "unknown") for text in texts}


def named_in(text: str) -> list[str]:
    """In the order in which they appear."""
    text = " ".join(text.split())
    found = {name: re.search(sign, text, re.IGNORECASE) for name, sign in _SIGNS.items()}
    places = {name: match.start() for name, match in found.items() if match}
    return sorted(places, key=places.__getitem__)
