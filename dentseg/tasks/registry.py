"""Build a task from its settings."""

from collections.abc import Collection

from dentseg.imports import source_digest
from dentseg.registry import Registry, Settings, readable_name
from dentseg.tasks.base import Task

TASKS = Registry[Task](
    "task",
    Task,
    {
        "teeth": "dentseg.tasks.teeth.Teeth",
        "regions": "dentseg.tasks.regions.Regions",
        "numbering": "dentseg.tasks.numbering.ToothNumbering",
        "restorations": "dentseg.tasks.restorations.Restorations",
        "findings": "dentseg.tasks.findings.FindingsTask",
        "caries": "dentseg.tasks.caries.Caries",
    },
)


def build_task(settings: Settings, trust: Collection[str] | None = None) -> Task:
    """Settings from a stored file come with the packages that the user trusts."""
    task = TASKS.build(settings, trust)
    task.settings, task.name = TASKS.stable(settings), readable_name(settings)
    # A user's task may be edited between two runs, and then scores by other rules.
    code = source_digest(type(task), Task)
    task.identity = task.settings | ({"code": code} if code else {})
    return task
