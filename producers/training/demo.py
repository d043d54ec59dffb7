"""The data of `rung demo --train`: a few exercises, and modules of Python's own library."""

import sysconfig
from pathlib import Path

from ...consumers.parts.snapshots.store import File, store
from ..client import Client
from ..datasets.sources import Project, read

EXERCISES = Path(__file__).parents[1] / "demo/exercises.jsonl"
MODULES = """calendar cmd configparser difflib fractions ftplib gzip imaplib inspect ipaddress
    mailbox pdb shutil smtplib statistics tempfile threading traceback"""


async def demo_projects(client: Client) -> list[Project]:
    projects, library = await read(client, str(EXERCISES), None), Path(sysconfig.get_path("stdlib"))
    for name in MODULES.split():
        file = File(f"{name}.py", (library / f"{name}.py").read_bytes())
        projects.append(Project(name, await store(client.log.blobs, [file]), {"psf"}))
    return projects
