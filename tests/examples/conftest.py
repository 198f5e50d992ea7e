import pytest

from tests.processes.conftest import python  # noqa: F401


@pytest.fixture
def folder(tmp_path):
    """A folder to audit, of four files."""
    folder = tmp_path.resolve() / "folder"
    (folder / "sub").mkdir(parents=True)
    for name in "a", "b", "sub/c", "sub.txt":
        (folder / name).write_text(name)
    return folder
