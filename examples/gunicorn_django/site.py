"""A whole Django project in one file. Yours has a settings.py, a urls.py and a wsgi.py."""

from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import JsonResponse
from django.urls import path

settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["127.0.0.1", "localhost"],
    LOGGING={
        "version": 1,
        "disable_existing_loggers": False,
        "handlers": {"console": {"class": "logging.StreamHandler"}},
        "loggers": {"batchjobs": {"handlers": ["console"], "level": "INFO"}},
    },
    INSTALLED_APPS=["django.contrib.sessions"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db"}},
)
application = get_wsgi_application()


def sessions(request: Any) -> Any:
    from django.contrib.sessions.models import Session

    return JsonResponse({"sessions": Session.objects.count()})


urlpatterns = [path("", sessions)]

if __name__ == "__main__":
    from datetime import UTC, datetime

    from django.contrib.sessions.models import Session
    from django.core.management import call_command

    call_command("migrate")
    for number in range(250):
        expired = {"expire_date": datetime(2020, 1, 1, tzinfo=UTC)}
        Session.objects.update_or_create(session_key=f"session-{number}", defaults=expired)
