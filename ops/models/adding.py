"""Turn what the user calls a model into a role, and write that into their registry."""

import asyncio
import io
import json
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.util import load_yaml_guess_indent

from ...consumers.intake.guesses import is_small
from ...consumers.parts.files import write_private
from ...schemas.errors import BadInput
from ...schemas.paths import typed_path
from ...schemas.reading import parse_yaml
from ...schemas.registry import Model, Registry, Role, read_registry
from .scanning import scan, whole_model
from .servers import served_at

# Without the hub's name before it, `a/b/c.gguf` is a path.
_HUB_NAME = re.compile(
    r"(?P<hub>hf\.co/|hf://)?(?P<repo>\w[\w.-]*/\w[\w.-]*)"
    r"(?:(?(hub)[:/]|:)(?P<filename>.+\.gguf)|:(?P<quant>\w+))?/?"
)


def role_for(
    source: str, name: str | None = None, api_key_env: str | None = None
) -> dict[str, Any]:
    """`name` chooses among a server's models."""
    if re.match(r"https?://", source):
        url = str(Model.parse({"url": source, "api_key_env": api_key_env}, "").url)
        served = asyncio.run(served_at(url, name, api_key_env))
        model = {"name": served.name, "url": served.url, "api_key_env": api_key_env}
        role = {"model": _given(model | {"context_length": served.window}), "slots": served.slots}
    elif hub := on_the_hub(source):
        role = {"model": hub}
    else:
        role = {"model": _file(source)}
    return {"tier": "C" if is_small(Role.parse(role, source)) else "B"} | _given(role)


def on_the_hub(source: str) -> dict[str, Any] | None:
    hub = _HUB_NAME.fullmatch(source)
    if not hub or typed_path(source).exists() or hub["repo"].lower().endswith(".gguf"):
        return None
    quant = hub["quant"] and hub["quant"].upper()
    return _given({"repo": hub["repo"], "filename": hub["filename"], "quant": quant})


def name_for(role: dict[str, Any]) -> str:
    model = role["model"]
    name = (model.get("name") or model["repo"]).rpartition("/")[2].lower()
    return re.sub(r"[^\w.-]+", "-", re.sub(r"[-.](instruct|gguf)\b", "", name)).strip("-")[:100]


def add_role(path: Path, name: str, role: dict[str, Any]) -> Registry:
    """The file keeps its comments and its layout. If the result is not valid, it stays as it is."""
    path, text = path.resolve(), "roles: {}\n"
    if path.exists():
        if name in read_registry(path).roles:
            raise BadInput(f"the registry has a role {name}", fix="choose another with --role")
        text = path.read_text(encoding="utf-8-sig")
    data = (_in_json if path.suffix.lower() == ".json" else _in_yaml)(text, name, role).encode()
    registry = Registry.parse(parse_yaml(data, str(path)), str(path))
    mode = path.stat().st_mode if path.exists() else 0o600
    write_private(path, data)
    path.chmod(mode)
    return registry


def _in_json(text: str, name: str, role: dict[str, Any]) -> str:
    document = parse_yaml(text.encode(), "registry")
    document["roles"][name] = role
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def _in_yaml(text: str, name: str, role: dict[str, Any]) -> str:
    yaml, out = YAML(), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, 10_000
    _, indent, offset = load_yaml_guess_indent(text)
    if offset:
        yaml.indent(sequence=indent, offset=offset)
    document = yaml.load(text)
    if not document["roles"]:
        document["roles"] = {}
    document["roles"][name] = role
    yaml.dump(document, out)
    return out.getvalue()


def _file(source: str) -> dict[str, Any]:
    path = typed_path(source).absolute()
    known = (it for it in scan([]) if source == it.name or path.resolve() == it.path.resolve())
    is_named_well = path.suffix.lower() == ".gguf"
    if found := (None if is_named_well else next(known, None)) or whole_model(path):
        return {"name": found.name, "path": str(found.path)}
    if path.is_file():
        raise BadInput(f"{source} is not a GGUF file, or not all of its parts are beside it")
    raise BadInput(
        f"{source} is not a file",
        fix="give a GGUF file, a name from `rung models scan`, OWNER/REPO[:QUANT] or an address",
    )


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
