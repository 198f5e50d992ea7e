"""Serves the dashboard, and fetches its first page and all that the page links to."""

import re
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

from batchjobs import ScheduledJobsStarter, job


def fetch(url):
    with build_opener(ProxyHandler({})).open(url, timeout=30) as answer:
        print(answer.status, url)
        return answer.read().decode()


settings = {"settings": {"http-address": "127.0.0.1:0"}}
with ScheduledJobsStarter.init("test", [job(print, "greet")], settings=settings) as scheduler:
    scheduler.run_now("greet").wait(30)
    home = scheduler.http_url
    page = fetch(home)
    assert "greet" in page
    for link in sorted(set(re.findall(r'(?:href|src)="([^"#]+)', page))):
        url = urljoin(home, link)
        assert url.startswith(home), f"The page needs another site: {url}"
        assert fetch(url)
