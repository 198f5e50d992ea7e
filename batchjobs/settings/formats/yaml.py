"""YAML 1.2, in which 17:30 and no are text. dynaconf's own parser drops a time's offset."""

import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor


class _Constructor(SafeConstructor):
    """A subclass, so that the host program's own use of the library is not affected."""

    def construct_scalar(self, node: Any) -> Any:
        # YAML takes this space for a letter, so a pasted line would leave its table unnoticed.
        if node.id == "scalar" and not node.style and re.match(r"([\w-]+:)?\xa0", node.value):
            raise ValueError(f"a key is misplaced at line {node.start_mark.line + 1}, column 1")
        return super().construct_scalar(node)


def parse(text: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    return {} if (document := yaml.load(text)) is None else document
