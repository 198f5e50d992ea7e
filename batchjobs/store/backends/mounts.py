"""Keeps the default store off network file systems, where Linux tells of them."""

import re
from pathlib import Path

from batchjobs.errors import StoreError

TABLE = Path("/proc/self/mounts")
_NETWORKED = re.compile(r"nfs4?|cifs|smb3|ceph|lustre|gpfs|fuse\.(glusterfs|sshfs)")


def check_is_local(folder: Path) -> None:
    rows = map(str.split, TABLE.read_text(errors="replace").splitlines() if TABLE.exists() else [])
    kinds = {Path(where.replace(r"\040", " ")): kind for _, where, kind, *_ in rows}
    kind = next((kinds[each] for each in (folder, *folder.parents) if each in kinds), "")
    if _NETWORKED.fullmatch(kind):
        raise StoreError(
            f"{folder} is on {kind}, where a second machine would damage the store. Set `store` to "
            "a local file or to PostgreSQL; or to a file here, if only one machine uses it."
        )
