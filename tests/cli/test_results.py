"""How the commands show what a run returned."""

import pytest

SECRET = "hunter2-of-the-shop"
NOTE = "<script>x</script> [red]x[/red] \x1b[2J \x9b2J \x1b]0;title\x07"
MASKED = {"note": NOTE, "login": "as ***", "total": "29.70"}


@pytest.fixture(autouse=True)
def billing(write):
    write(
        "billing.py",
        f"""
        from decimal import Decimal
        from batchjobs import BatchProcessActor, BatchSettings

        class Settings(BatchSettings):
            password: str = ""

        class Bill(BatchProcessActor[int, Settings]):
            def fetch_all_batches(self):
                return range(3)

            def process_batch(self, batch):
                self.run.count("revenue", Decimal("9.90"))

            def finish_run(self):
                login, total = f"as {{self.settings.password}}", str(self.run.counts["revenue"])
                return {{"note": {NOTE!r}, "login": login, "total": total}}
        """,
    )
    write("settings/settings.toml", f"[scheduledjobs.bill]\npassword = '{SECRET}'")


def test_as_text_it_is_masked_and_cannot_steer_the_terminal(cli):
    ran = cli("run", "billing", "--once", "bill")
    (run,) = cli.json("runs")
    shown = cli("show", run["id"])
    for output in ran.output, shown.output:
        words = " ".join(output.split())
        assert 'Result: {"note": "<script>x</script> [red]x[/red]' in words
        assert '"login": "as ***"' in words
        assert SECRET not in output and words.isprintable()
    (counts,) = (line for line in shown.stdout.splitlines() if "revenue" in line)
    assert "29.70" in counts and "Decimal" not in counts


def test_as_json_it_is_masked_and_a_decimal_is_text(cli):
    ran = cli.json("run", "billing", "--once", "bill")
    for run in ran, cli.json("show", ran["id"])["run"], *cli.json("runs"):
        assert (run["result"], run["counts"]) == (MASKED, {"revenue": "29.70"})
    for command in ["status"], ["show", ran["id"]]:
        output = cli(*command, "--json", code=int(command == ["status"])).output
        assert SECRET not in output and output.replace("\n", "").isprintable()
