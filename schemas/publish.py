"""Write the JSON Schemas that editors and other languages check documents against."""

import json
from pathlib import Path

from .architecture_ir import ArchitectureIR
from .registry import Registry
from .settings import Settings
from .stack import StackSettings
from .task import ShortTask
from .task_ir import TaskIR

FOLDER = Path(__file__).parent / "published"


def json_schemas() -> dict[str, str]:
    kinds = {
        "task": ShortTask,
        "task_ir": TaskIR,
        "architecture_ir": ArchitectureIR,
        "registry": Registry,
        "settings": Settings,
        "stack": StackSettings,
    }
    return {
        f"{name}.json": json.dumps(kind.model_json_schema(), indent=1) + "\n"
        for name, kind in kinds.items()
    }


if __name__ == "__main__":
    for name, text in json_schemas().items():
        (FOLDER / name).write_text(text)
