"""The names that `misfire` takes, ours and Quartz's, and the rule that each comes down to."""

from collections.abc import Mapping
from typing import Literal, get_args

from batchjobs.common.wording import did_you_mean, normal_key, shown

_Ours = Literal["fire-once", "skip", "fire-all"]
Misfire = Literal[
    _Ours,
    "smart-policy",
    "ignore-misfire-policy",
    "fire-once-now",
    "do-nothing",
    "fire-now",
    "reschedule-now-with-existing-repeat-count",
    "reschedule-now-with-remaining-repeat-count",
    "reschedule-next-with-existing-count",
    "reschedule-next-with-remaining-count",
]
Rule = Literal[_Ours, "next", "now", "now-existing", "now-remaining"]
Rules = Mapping[str, tuple[Rule, Rule, Rule]]
"""Each name's rule for a trigger that has one slot, several, and no last one."""

OURS: Rules = {name: (name, name, name) for name in get_args(_Ours)}
CRON_RULES: Rules = {
    **OURS,
    "smart-policy": ("fire-once",) * 3,
    "ignore-misfire-policy": ("fire-all",) * 3,
    "fire-once-now": ("fire-once",) * 3,
    "do-nothing": ("skip",) * 3,
}
SIMPLE_RULES: Rules = {
    **OURS,
    "smart-policy": ("now", "now-existing", "next"),
    "ignore-misfire-policy": ("fire-all",) * 3,
    "fire-now": ("now", "now-remaining", "now-remaining"),
    "reschedule-now-with-existing-repeat-count": ("now-existing", "now-existing", "now-remaining"),
    "reschedule-now-with-remaining-repeat-count": ("now-remaining",) * 3,
    "reschedule-next-with-existing-count": ("next",) * 3,
    "reschedule-next-with-remaining-count": ("next",) * 3,
}

_ALIASES = {
    "smart": "smart-policy",
    "ignore": "ignore-misfire-policy",
    "fire-and-proceed": "fire-once-now",
    "now-existing": "reschedule-now-with-existing-repeat-count",
    "now-remaining": "reschedule-now-with-remaining-repeat-count",
    "next-existing": "reschedule-next-with-existing-count",
    "next-remaining": "reschedule-next-with-remaining-count",
}


def read_misfire(value: object, rules: Rules) -> str:
    name = normal_key(value).removeprefix("misfire-instruction-") if isinstance(value, str) else ""
    name = _ALIASES.get(name, name)
    if name in rules:
        return name
    if name in get_args(Misfire):
        kind = "a cron trigger" if name in CRON_RULES else "an interval or a one-shot"
        raise ValueError(f"{shown(value)} is only for {kind}; use one of {', '.join(rules)}")
    raise ValueError(
        "should be a Quartz instruction, 'fire-once', 'skip' or 'fire-all', "
        f"not {shown(value)}{did_you_mean(name[:80], rules)}"
    )
