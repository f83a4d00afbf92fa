"""The one place where the time is read. Everything else takes it as an argument."""

import datetime as dt
from zoneinfo import ZoneInfo


def now() -> dt.datetime:
    """The time, in UTC."""
    return dt.datetime.now(dt.UTC)


def moment(day: dt.date, time_and_zone: str) -> dt.datetime:
    """The moment on that day that a setting such as "17:00 America/New_York" names."""
    time, zone = time_and_zone.split()
    return dt.datetime.combine(day, dt.time.fromisoformat(time), ZoneInfo(zone))


def last_friday(time: dt.datetime, time_and_zone: str) -> dt.date:
    """The latest Friday on which that time of day has come."""
    tomorrow = time.date() + dt.timedelta(1)
    friday = tomorrow - dt.timedelta((tomorrow.weekday() - 4) % 7)
    return friday if moment(friday, time_and_zone) <= time else friday - dt.timedelta(7)
