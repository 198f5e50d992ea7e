import json
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

import batchjobs.settings
from batchjobs.settings.layers import Report
from batchjobs.settings.sources.files import read_document

CONF = """\
// Nightly work
scheduledjobs {
  settings.time-zone = Europe/Oslo  # unquoted
  "my-job" {
    retry-delay: 90 seconds
    do-process = off
    description = 3 days of invoices
    schedule { schedule-interval = 36 hours, anchor-time = "17:30" }
  }
}
"""


@pytest.mark.parametrize("text", [CONF, "\ufeff" + CONF.replace("\n", "\r\n")])
def test_a_file(write, load, text):
    write("settings.conf", text.encode())
    config = load().jobs["my-job"]
    settings, trigger = config.settings, config.triggers["schedule"]
    assert (settings.retry_delay.seconds, settings.do_process) == (90, False)
    assert settings.description == "3 days of invoices"
    assert (trigger.schedule_interval, trigger.anchor_time.hour) == (timedelta(hours=36), 17)


@pytest.mark.parametrize("text", ["90 minutes", "1 hour 30 minutes", "1h 30m", "1.5 Hours"])
def test_durations(write, load, text):
    write("settings.conf", f"scheduledjobs.my-job.batch-interval = {text}")
    assert load().jobs["my-job"].settings.batch_interval == timedelta(minutes=90)


def test_a_local_file_may_include_and_substitute(write, load, monkeypatch):
    monkeypatch.setenv("TRIES", "8")
    write("base.inc", "scheduledjobs.my-job { retries = 1, max-dropped = 2 }")
    write("settings.conf", 'include "base.inc"\nscheduledjobs.my-job.retries = ${?TRIES}')
    settings = load().jobs["my-job"].settings
    assert (settings.retries, settings.max_dropped) == (8, 2)


def test_a_mistake_is_placed_and_not_quoted(write, faults):
    write("settings.conf", 'scheduledjobs {\n  password = "hunter2\n}')
    [fault] = faults()
    assert "is not valid HOCON" in fault
    assert "line 2" in fault
    assert "hunter2" not in fault


def test_without_the_extra(write, faults, monkeypatch):
    monkeypatch.setitem(sys.modules, "zig_hocon", None)
    monkeypatch.delitem(sys.modules, "batchjobs.settings.formats.hocon", raising=False)
    monkeypatch.delattr("batchjobs.settings.formats.hocon", raising=False)
    monkeypatch.delattr(batchjobs.settings, "hocon", raising=False)
    write("settings.conf", CONF)
    assert 'pip install ".[hocon]"' in faults()[0]


def test_two_files_of_one_layer_must_agree(write, load, faults):
    write("settings.conf", "scheduledjobs.my-job { retries = 1, max-dropped = 2 }")
    write("settings.toml", 'scheduledjobs.my-job.retries = "1"')
    assert load().jobs["my-job"].settings.max_dropped == 2
    write("settings.toml", "scheduledjobs.my-job.retries = 2")
    [fault] = faults()
    assert (
        "settings.toml: scheduledjobs.my-job.retries: disagrees with settings/settings.conf"
        in fault
    )


def test_an_included_file_must_exist_and_counts_as_read(write, load, faults):
    write("settings.conf", 'include "base.conf"')
    write("base.conf", 'include "more.conf"')
    [fault] = faults()
    assert fault.endswith("it includes more.conf, which cannot be read")
    write("more.conf", "scheduledjobs.my-job.retries = 1")
    snapshot = load()
    assert (snapshot.jobs["my-job"].settings.retries, snapshot.notes) == (1, ())


@pytest.mark.parametrize(
    "include",
    ['"base"', 'file("base.conf")', 'file("settings/base")', 'required("../settings/base")'],
)
def test_the_ways_to_name_a_file(write, load, include):
    write("base.conf", '# include "old.conf"\nscheduledjobs.my-job.retries = 1')
    write("settings.conf", f'include {include}\nnote = """\ninclude "text.conf" """')
    snapshot = load()
    assert (snapshot.jobs["my-job"].settings.retries, snapshot.notes) == (1, ())


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('include "gone"', "it includes gone.conf, which cannot be read"),
        ('a { b = 1, include file("gone.inc") }', "it includes gone.inc, which cannot be read"),
        ('include "base.inc.prod"', "it includes base.inc.prod, which cannot be read"),
        ('include "*.inc"', "it includes *.inc, which cannot be read"),
        ('include classpath("base.inc")', "it may include only local files, by their paths"),
        ('include file("settings.conf")', "base.inc should include the file beside it without"),
        ('include "base.inc"', "in base.inc, include cycle (at line 1, column 1)"),
        ("\nat = 17:30", "in base.inc, unexpected text, such as an unclosed bracket, or : or *"),
        ("\na = ${UNSET}", "in base.inc, ${UNSET} names no key and no variable (at line 2, col"),
        (b"a = caf\xe9", "it includes base.inc, which is not UTF-8 text"),
    ],
)
def test_a_fault_in_an_included_file(write, faults, text, problem):
    write("settings.conf", 'include "base.inc"')
    write("base.inc", text)
    [fault] = faults()
    assert problem in fault


@pytest.mark.parametrize(
    "form",
    [
        'include url("http://HOST/a.conf")',
        'include "http://HOST/a.conf"',
        'a { include required(url("HTTP://HOST/a.conf")) }',
        'include "\\u0068ttp://HOST/a.conf"',
        'include """http://HOST/a.conf"""',
        'include // from afar\n url("http://HOST/a.conf")',
    ],
)
def test_no_url_is_fetched(write, faults, form):
    with socket.create_server(("127.0.0.1", 0)) as server:
        text = form.replace("HOST", f"127.0.0.1:{server.getsockname()[1]}")
        write("base.inc", text)
        for top in text, 'include "base.inc"':
            write("settings.conf", top)
            assert "include" in faults()[0]
        assert read_document("Consul", text.encode(), ".conf", Report()) is None
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("text", ["a = 1, a = ${?HOME}", "a = 1, b = ${a}", "a += 1"])
def test_consuls_documents_substitute_nothing(text):
    assert read_document("Consul", text.encode(), ".conf", report := Report()) is None
    assert report.faults[0].message.endswith("${...} and += are not allowed here")


INCLUDED = {
    "base.conf": "job { tries = 7, tries = ${?UNSET}, tags = [a], at = ${?UNSET} }",
    "both.conf": "a = conf",
    "both.json": '{"a": "json", "b": "json"}',
    ".hidden.conf": "a = hidden",
    "inner.conf": "x = 1, y = ${x}",
    "java.properties": 'a.b = "c',
}
ORDINARY = {
    "a = 1\na = ${?UNSET}\na = ${?UNSET_TOO}": {"a": 1},
    "a = 1\na = ${?GIVEN}\na = ${?UNSET}": {"a": "given"},
    'include "base"\njob.tags += b': {"job": {"tries": 7, "tags": ["a", "b"]}},
    'job.at = noon\ninclude "base.conf"': {"job": {"tries": 7, "tags": ["a"], "at": "noon"}},
    'include "both"': {"a": "conf", "b": "json"},
    'include ".hidden"': {"a": "hidden"},
    'include "java"': {"a": {"b": '"c'}},
    'a { include "inner.conf" }\na.x = 2': {"a": {"x": 2, "y": 2}},
    "a.b += 1\na.b += 2": {"a": {"b": [1, 2]}},
    "a = [1]\na = ${a} [2, ${?UNSET}]": {"a": [1, 2]},
    'a = /bin\na = ${a}":"${GIVEN}${?UNSET}': {"a": "/bin:given"},
    "a = ${b} { y = 3 }\nb { x = 1, y = 2 }": {"a": {"x": 1, "y": 3}, "b": {"x": 1, "y": 2}},
    "a { x = 1 }\na = null\na { y = 2 }": {"a": {"y": 2}},
    "a = 1 hour  30 minutes // c\nb: 100/s # c": {"a": "1 hour  30 minutes", "b": "100/s"},
    "a = [1.5, -2, true, off, null, 2030-01-31,]": {
        "a": [1.5, -2, True, "off", None, "2030-01-31"]
    },
    '"a.b"."c/d" = "\\u00e9\\n"\ne = """x\n"y" """': {"a.b": {"c/d": "é\n"}, "e": 'x\n"y" '},
    '{"a": {"b": []}}': {"a": {"b": []}},
}
REFERENCE = Path("/usr/share/java/typesafe-config.jar")
RENDER = """
import com.typesafe.config.*;

class Render {
    public static void main(String[] files) throws Exception {
        for (String file : files) {
            Config config = ConfigFactory.parseFile(new java.io.File(file)).resolve();
            String json = config.root().render(ConfigRenderOptions.concise());
            System.out.write((json + "\\n").getBytes("UTF-8"));
        }
    }
}
"""


@pytest.fixture
def ordinary_files(write, monkeypatch):
    monkeypatch.setenv("GIVEN", "given")
    for name, text in INCLUDED.items():
        write(name, text)
    return [write(f"{n}.conf", text) for n, text in enumerate(ORDINARY)]


def test_ordinary_files_are_read_as_the_specification_says(ordinary_files):
    for file, expected in zip(ordinary_files, ORDINARY.values(), strict=True):
        document = read_document("", file.read_bytes(), ".conf", report := Report(), file.parent)
        assert (document, report.faults) == (expected, [])


@pytest.mark.skipif(not REFERENCE.exists(), reason="needs libtypesafe-config-java and a JDK")
def test_the_reference_reads_them_alike(ordinary_files):
    Path("Render.java").write_text(RENDER)
    lines = subprocess.check_output(["java", "-cp", REFERENCE, "Render.java", *ordinary_files])
    assert [json.loads(line) for line in lines.splitlines()] == list(ORDINARY.values())
