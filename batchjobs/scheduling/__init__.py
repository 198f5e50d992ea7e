"""The rules, and every change to a run or a trigger. All of it is pure."""

from batchjobs.scheduling.changes import Changes as Changes
