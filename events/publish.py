"""Write what editors and other languages go by: the JSON Schemas, and an AsyncAPI document."""

import importlib.metadata
import inspect
import json
from pathlib import Path
from typing import Any

import msgspec

from ..schemas.architecture_ir import ArchitectureIR
from ..schemas.exercises import Exercise
from ..schemas.letters import LETTERS
from ..schemas.registry import Registry
from ..schemas.settings import Settings
from ..schemas.stack import StackSettings
from ..schemas.task import ShortTask
from ..schemas.task_ir import TaskIR
from ..schemas.topics import Topics
from .catalog import TYPES
from .inbox import INBOX
from .log import LOG

FOLDER = Path(__file__).parents[1] / "schemas/published"

_FILES = {
    "task": ShortTask,
    "task_ir": TaskIR,
    "architecture_ir": ArchitectureIR,
    "registry": Registry,
    "settings": Settings,
    "stack": StackSettings,
    "topics": Topics,
    "exercise": Exercise,
} | {f"inbox_{kind}": letter for kind, letter in LETTERS.items()}
_HEADERS = (
    "specversion",
    "id",
    "source",
    "type",
    "time",
    "subject",
    "correlationid",
    "causationid",
)

Json = dict[str, Any]


def documents() -> dict[str, str]:
    """By their file names."""
    made = {name: kind.model_json_schema() for name, kind in _FILES.items()}
    made |= {"events": _events(), "asyncapi": _asyncapi()}
    return {f"{name}.json": json.dumps(it, indent=1) + "\n" for name, it in made.items()}


def _events() -> Json:
    """Each event's body is defined under its type, in the draft that AsyncAPI's tools read."""
    bodies, parts = msgspec.json.schema_components(
        TYPES.values(), ref_template="#/definitions/{name}"
    )
    definitions = dict(zip(TYPES, bodies, strict=True)) | parts
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "definitions": _draft_7(definitions),
    }


def _draft_7(schema: Any) -> Any:
    if isinstance(schema, list):
        return [*map(_draft_7, schema)]
    if not isinstance(schema, dict):
        return schema
    names = {"prefixItems": "items", "items": "additionalItems"} if "prefixItems" in schema else {}
    return {names.get(name, name): _draft_7(value) for name, value in schema.items()}


def _asyncapi() -> Json:
    inboxes = {"task": ["task", "task_ir"]} | {kind: [f"inbox_{kind}"] for kind in LETTERS}
    channels: Json = {
        kind: {
            "address": f"{INBOX.prefix}.{kind}",
            "messages": {name: {"payload": {"$ref": f"{name}.json"}} for name in names},
        }
        for kind, names in inboxes.items()
    }
    channels["log"] = {
        "address": f"{LOG.mirror}.{{aggregate}}",
        "parameters": {"aggregate": {"description": "Such as `task.<id>`. `>` matches all."}},
        "messages": {name: _message(name) for name in TYPES},
    }
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "rung",
            "version": importlib.metadata.version("rung"),
            "description": "Clients publish to the inbox, and rung answers with events in the log.",
        },
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": {
            name: {
                "action": "receive" if name in inboxes else "send",
                "channel": {"$ref": f"#/channels/{name}"},
            }
            for name in channels
        },
    }


def _message(type_name: str) -> Json:
    return {
        "name": type_name,
        "description": inspect.getdoc(TYPES[type_name]),
        "headers": {
            "type": "object",
            "required": [f"ce-{name}" for name in _HEADERS],
            "properties": {"ce-type": {"const": type_name}},
        },
        "payload": {"$ref": f"events.json#/definitions/{type_name}"},
    }


if __name__ == "__main__":
    for name, text in documents().items():
        (FOLDER / name).write_text(text)
