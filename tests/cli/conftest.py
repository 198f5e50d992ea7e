import json
import logging
import sys
import textwrap

import pytest
from typer.testing import CliRunner

from batchjobs.cli import app


class CommandLine:
    def __call__(self, *arguments, code=0, input=None):
        result = CliRunner().invoke(app, list(arguments), input=input, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    level = logging.root.level
    yield CommandLine()
    logging.root.setLevel(level)
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def write(tmp_path):
    def write(name, text=""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text))

    return write


@pytest.fixture
def shop(write):
    """A module whose job drops a batch for as long as the file `locked` exists."""
    write("locked")
    write(
        "shop.py",
        """
        import logging, pathlib
        from batchjobs import BatchProcessActor, Cron, job

        class Export(BatchProcessActor[str]):
            schedule = Cron("0 0 1 1 *")

            def fetch_all_batches(self):
                return self.run.data.get("tables", ["users", "orders"])

            def process_batch(self, batch):
                logging.getLogger("shop").info("exporting %s \\x1b[2J", batch)
                if batch == "orders" and pathlib.Path("locked").exists():
                    raise PermissionError("[red]locked[/red] \\x1b[2J")

        @job()
        def linger():
            from batchjobs import current_run
            import time
            print("lingering", flush=True)
            while not current_run().cancelled:
                time.sleep(0.01)
        """,
    )
    write("settings/settings.toml", "[scheduledjobs.export]\nretries = 0")
