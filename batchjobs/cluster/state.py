"""What the gate keeps of each job. Releases share it, so unknown fields are passed over."""

from datetime import datetime

from pydantic import BaseModel

from batchjobs.triggers import Position

ALL_JOBS = "defaults"
"""The name under which `pause_all` is kept. No job can have it."""


class TriggerState(BaseModel):
    spec: str | None
    position: Position
    previous_success: datetime | None
    paused: bool


class Slot(BaseModel):
    """One that was claimed, and whose run has not finished."""

    run: str
    trigger: str
    at: datetime
    in_order: bool


class JobState(BaseModel):
    paused: bool
    cancelled: bool = False
    triggers: dict[str, TriggerState] = {}
    unfinished: list[Slot] = []
