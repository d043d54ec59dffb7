"""A snapshot with what intake needs to know about it. The tasks of a batch share one."""

from dataclasses import dataclass
from typing import Self, get_args

from ...events.base import Blob
from ...events.blobs import Blobs
from ...events.pinned import Caps, Gate
from ...schemas.architecture_ir import ARCHITECTURE_FILE, ArchitectureIR
from ...schemas.errors import BadInput
from ...schemas.fields import suggest
from ...schemas.registry import Registry
from ...schemas.settings import SETTINGS_FILE, GateSettings, Settings, parse_settings
from ...schemas.task import GateName
from ..parts.projects.architecture import read_architecture
from ..parts.projects.detection import DEFAULT_TOOLS, detect_gates, lacking_tools
from ..parts.setups import Setup
from ..parts.snapshots.tree import Tree, parents_of

_TEST_GATES = ("unit", "integration")


@dataclass(frozen=True)
class Project:
    snapshot: Blob
    tree: Tree
    setup: Setup
    registry: Registry | None
    settings: Settings
    configured: dict[str, GateSettings]
    # What is wrong with it matters only to tasks that do not set out to mend it.
    architecture: ArchitectureIR | BadInput | None

    @classmethod
    async def open(cls, blobs: Blobs, snapshot: Blob, setup: Setup) -> Self:
        tree = await Tree.open(blobs, snapshot)
        settings = Settings.parse(setup.settings or {}, SETTINGS_FILE)
        if setup.settings is None and (data := await tree.read(SETTINGS_FILE)):
            settings = parse_settings(data)
            if settings.grants_anything:
                raise BadInput(f"{SETTINGS_FILE}: only a checkout can grant the network or a GPU")
        try:
            architecture = await read_architecture(tree)
        except BadInput as error:
            architecture = error
        registry = Registry.parse(setup.registry, "registry") if setup.registry else None
        configured = settings.gates or await detect_gates(tree)
        return cls(snapshot, tree, setup, registry, settings, configured, architecture)

    @property
    def left_out(self) -> dict[str, str]:
        """Detected gates that cannot run here, with their tools. Nobody has asked for them."""
        return {} if self.settings.gates else lacking_tools(self.configured, self.setup.environment)

    @property
    def caps(self) -> Caps:
        return Caps(**self.settings.limits.model_dump(exclude_none=True))

    @property
    def setup_command(self) -> Gate | None:
        setup = self.settings.setup
        return setup and Gate(name="setup", tool="command", **setup.model_dump())

    def gates(self, wanted: list[str], tests: list[str]) -> list[Gate]:
        """Cheapest first, and a project's own names last. Each named test goes to one gate."""
        usual = [
            n for n, gate in self.configured.items() if gate.default and n not in self.left_out
        ]
        names = set(wanted or ["schema", *usual])
        integration = self.configured.get("integration", GateSettings()).paths
        homes = {test: "integration" if _lies_in(test, integration) else "unit" for test in tests}
        names.update(homes.values())
        if ARCHITECTURE_FILE in self.tree:
            names.add("architecture")
        if names & {*_TEST_GATES, "bench"} and self.configured.get("build", GateSettings()).command:
            names.add("build")
        order = list(dict.fromkeys([*get_args(GateName), *self.configured]))
        if unknown := sorted(names - set(order)):
            raise BadInput(f"gates: there is no gate {unknown[0]!r}{suggest(unknown[0], order)}")
        return [
            self._gate(n, [t for t, home in homes.items() if home == n])
            for n in order
            if n in names
        ]

    def _gate(self, name: str, tests: list[str]) -> Gate:
        settings = self.configured.get(name, GateSettings())
        tool = settings.tool or DEFAULT_TOOLS.get(name)
        if settings.command:
            has_report = settings.report or "RUNG_REPORT" in settings.command
            tool = "build" if name == "build" else "junit" if has_report else "command"
        if not tool:
            raise BadInput(
                f"gates: {name} has nothing to run", fix=f"give it a `command` in {SETTINGS_FILE}"
            )
        if tests and tool not in ("pytest", "junit"):
            problem = f"tests: the gate {name} reports no single tests"
            raise BadInput(problem, fix="have its command write JUnit XML to $RUNG_REPORT")
        fields = settings.model_dump(exclude={"tool", "default"})
        if name == "unit" and tool == "pytest" and "integration" in self.configured:
            fields["args"] += [f"--ignore={path}" for path in self.configured["integration"].paths]
        return Gate(name=name, tool=tool, tests=tests, **fields)


def _lies_in(test: str, folders: list[str]) -> bool:
    path = test.partition("::")[0]
    return not {path, *parents_of(path)}.isdisjoint(folder.rstrip("/") for folder in folders)
