"""Sort a task's inputs into texts and images, and refuse those that no role can take."""

import base64
import binascii
import mimetypes
import re
from dataclasses import dataclass, field

from ...events.base import Blob
from ...events.pinned import Attachment
from ...schemas.documents import Task
from ...schemas.errors import BadInput
from ...schemas.task import MAX_INPUT_BYTES, Input
from ..parts.edits.texts import is_binary, plain
from ..parts.snapshots.tree import Tree

_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,(.*)", re.DOTALL)


@dataclass
class Inputs:
    """`paths` are the project's own files, which a prompt shows as far as there is room."""

    texts: dict[str, str] = field(default_factory=dict)
    images: list[Attachment] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)


async def inputs_of(task: Task, tree: Tree, outside: dict[str, Blob]) -> Inputs:
    inputs = Inputs()
    for index, item in enumerate(task.inputs):
        try:
            await _add(inputs, item, index, tree, outside, whole=task.task_type == "ingest")
        except ValueError as error:
            raise BadInput(f"inputs[{index}]: {error}") from None
    return inputs


async def _add(
    inputs: Inputs, item: Input, index: int, tree: Tree, outside: dict[str, Blob], whole: bool
) -> None:
    if item.type == "text":
        inputs.texts[f"Input {index + 1}" + (f", {item.label}" if item.label else "")] = item.value
    elif item.type in ("url", "audio"):
        raise ValueError(f"no role can take an input of the type {item.type!r}")
    elif encoded := _DATA_URL.fullmatch(item.value):
        try:
            image = await tree.blobs.put(base64.b64decode(encoded[2], validate=True))
        except binascii.Error:
            raise ValueError("its data is not base64") from None
        inputs.images.append(Attachment(item.label or f"image {index + 1}", encoded[1], image))
    else:
        files = (
            {item.value: await tree.blobs.get(outside[item.value])} if item.value in outside else {}
        )
        media_type = item.content_type or mimetypes.guess_type(item.value)[0] or ""
        is_image = item.type == "image" or media_type in (
            "image/png",
            "image/jpeg",
            "image/webp",
            "image/gif",
        )
        if files or whole or is_image or item.value in tree:
            files = files or await tree.read_all(tree.under(item.value))
            if not files:
                raise ValueError(f"{item.value[:200]} is not in the project")
        elif item.value.startswith(("/", "~", "..")):
            raise ValueError(f"{item.value[:200]} is not in the project")
        for name, data in files.items():
            if len(data) > MAX_INPUT_BYTES:
                raise ValueError(f"{name} is larger than {MAX_INPUT_BYTES // 2**20} MiB")
            if is_image:
                inputs.images.append(
                    Attachment(name, _image_type(media_type), await tree.blobs.put(data))
                )
            elif is_binary(data):
                raise ValueError(f"no role can take {name}, which is neither text nor an image")
            elif whole or name in outside:
                inputs.texts[name] = plain(data)
        if not is_image and not whole and item.value not in outside:
            inputs.paths.append(item.value)


def _image_type(media_type: str) -> str:
    if not re.fullmatch(r"image/[\w.+-]+", media_type):
        raise ValueError("give the image a name such as shot.png, or a `content_type`")
    return media_type
