"""Serves the dashboard, and fetches its first page and all that the page links to."""

import re
import secrets
from urllib.parse import urljoin
from urllib.request import ProxyHandler, Request, build_opener

from batchjobs import ScheduledJobsStarter, job

TOKEN = secrets.token_urlsafe()


def fetch(url):
    request = Request(url, headers={"Authorization": f"Bearer {TOKEN}"})
    with build_opener(ProxyHandler({})).open(request, timeout=30) as answer:
        print(answer.status, url)
        return answer.read().decode()


settings = {"settings": {"http-address": "127.0.0.1:0", "http-token": TOKEN}}
with ScheduledJobsStarter.init("test", [job(print, "greet")], settings=settings) as scheduler:
    scheduler.run_now("greet").wait(30)
    home = scheduler.http_url
    page = fetch(home)
    assert "greet" in page
    for link in sorted(set(re.findall(r'(?:href|src)="([^"#]+)', page))):
        url = urljoin(home, link)
        assert url.startswith(home), f"The page needs another site: {url}"
        assert fetch(url)
