"""`rung.toml`: how a project's gates run."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from .fields import OneOrMore, Schema, Words, inside_repository
from .reading import parse_toml

SETTINGS_FILE = "rung.toml"

AnyGateName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]*$", max_length=40)]
ToolName = Literal[
    "parse",
    "architecture",
    "ruff-format",
    "black",
    "ruff",
    "flake8",
    "shellcheck",
    "import",
    "pyright",
    "mypy",
    "pytest",
    "ruff-security",
]
Seconds = Annotated[int, Field(ge=1, le=86_400)]
Megabytes = Annotated[int, Field(ge=1, le=2**22)]
WordList = Annotated[list[Words], OneOrMore]


class Grants(Schema):
    network: bool = False
    gpu: bool = False
    timeout_s: Seconds | None = None


class SetupSettings(Grants):
    command: Words


class GateSettings(Grants):
    tool: ToolName | None = None
    command: Words | None = None
    args: WordList = []
    paths: WordList = []
    report: Words | None = None
    default: bool = True

    @model_validator(mode="after")
    def _has_one_way_to_run(self) -> Self:
        if self.command and (self.tool or self.args or self.paths):
            raise ValueError("a `command` takes no `tool`, `args` or `paths`")
        if self.report and not self.command:
            raise ValueError("`report` names the JUnit file that a `command` writes")
        return self


class Limits(Schema):
    timeout_s: Seconds | None = None
    test_timeout_s: Seconds | None = None
    memory_mb: Megabytes | None = None
    disk_mb: Megabytes | None = None
    output_mb: Annotated[int, Field(ge=1, le=1024)] | None = None
    processes: Annotated[int, Field(ge=8, le=100_000)] | None = None


class Settings(Schema):
    python: Words | None = None
    setup: SetupSettings | None = None
    include: WordList = []
    protect: WordList = []
    limits: Limits = Limits()
    gates: dict[AnyGateName, GateSettings] = Field(default={}, max_length=32)

    @field_validator("setup", mode="before")
    @classmethod
    def _from_a_bare_command(cls, setup: Any) -> Any:
        return {"command": setup} if isinstance(setup, str) else setup

    @field_validator("include")
    @classmethod
    def _stays_inside(cls, patterns: list[str]) -> list[str]:
        return [inside_repository(pattern) for pattern in patterns]

    @property
    def grants_anything(self) -> bool:
        return any(
            part and (part.network or part.gpu) for part in [self.setup, *self.gates.values()]
        )


def parse_settings(data: bytes, source: str = SETTINGS_FILE) -> Settings:
    return Settings.parse(parse_toml(data, source), source)
