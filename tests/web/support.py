import os
import shutil

import pytest
import requests

TOKEN = "the-t0ken-of-the-tests"
PAGE = {"Accept": "text/html"}
MARKUP = "<img src=x onerror=\"document.title='ran'\">"


class Client(requests.Session):
    def __init__(self, base, token=None):
        super().__init__()
        self.base, self.trust_env = base, False
        if token:
            self.headers["Authorization"] = f"Bearer {token}"

    def request(self, method, url, **options):
        return super().request(method, self.base + url, timeout=30, **options)


def program(name):
    """Its path. Without it a test is skipped, except in CI."""
    if not (path := shutil.which(name)):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{name} is not installed; on Debian: apt-get install {name}")
    return path
