"""Find the GGUF files that the user already has."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...consumers.inference.model_files import SPLIT, parts_of
from ..home import cache_folder

# In the user's home.
_USUAL = [
    *(".cache/huggingface/hub", ".cache/llama.cpp", ".cache/lm-studio/models", ".lmstudio/models"),
    *(".local/share/nomic.ai/GPT4All", ".local/share/Jan", "models", "Downloads"),
]
_ELSEWHERE = ("HF_HUB_CACHE", "HF_HOME", "LLAMA_CACHE")


@dataclass(frozen=True)
class Found:
    """Of a split model, `path` is the first part and `size` that of all."""

    name: str
    path: Path
    size: int


def scan(folders: list[Path]) -> list[Found]:
    """Without folders, where the usual tools keep their models."""
    usual = [Path.home() / name for name in _USUAL] + [cache_folder("models")]
    usual += [Path(folder) for name in _ELSEWHERE if (folder := os.environ.get(name))]
    ollamas = [Path.home() / ".ollama/models", Path("/usr/share/ollama/.ollama/models")]
    ollamas += [Path(folder)] if (folder := os.environ.get("OLLAMA_MODELS")) else []
    found = [it for folder in folders or usual for it in _files_in(folder)]
    found += [it for folder in folders or ollamas for it in _of_ollama(folder)]
    distinct = {it.path.resolve(): it for it in reversed(found)}
    return sorted(distinct.values(), key=lambda it: (it.size, it.name))


def whole_model(path: Path, name: str | None = None) -> Found | None:
    with suppress(OSError):
        parts = parts_of(path)
        if parts[0].is_file() and _magic_of(parts[0]) == b"GGUF":
            size = sum(part.stat().st_size for part in parts)
            return Found(name or _name_of(path), parts[0], size)
    return None


def _name_of(path: Path) -> str:
    """rung's own cache names a file by its quant alone."""
    stem = SPLIT.sub("", path.name).removesuffix(".gguf")
    is_own = path.parent.parent == cache_folder("models")
    return f"{path.parent.name.partition('--')[2]}-{stem}" if is_own else stem


def _magic_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _files_in(folder: Path) -> Iterator[Found]:
    for place, _, names in os.walk(folder.absolute()):
        for name in names:
            if name.lower().endswith(".gguf") and "mmproj" not in name.lower():
                yield from filter(None, [whole_model(Path(place, name))])


def _of_ollama(folder: Path) -> Iterator[Found]:
    """Its files are named by their hashes, and its manifests say what they are."""
    for manifest in folder.absolute().glob("manifests/*/*/*/*"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            for layer in json.loads(manifest.read_bytes())["layers"]:
                if layer["mediaType"].endswith(".model"):
                    blob = manifest.parents[4] / "blobs" / layer["digest"].replace(":", "-")
                    name = f"{manifest.parent.name}:{manifest.name}"
                    yield from filter(None, [whole_model(blob, name)])
