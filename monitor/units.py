"""Times are whole milliseconds since the Unix epoch, and durations are whole milliseconds."""

import re
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EARLIEST_TIME = -2_208_988_800_000  # 1900-01-01
NEVER = EARLIEST_TIME - 1  # before every event; also a watermark that has not started
FOREVER = 1 << 50  # longer than any two times are apart, and later than all
MAX_AHEAD = 5 * MINUTE  # how far past the wall clock an event may be dated

_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|[wdhms])\s*")


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


def round_down(time: int, step: int) -> int:
    return time // step * step


def round_up(time: int, step: int) -> int:
    return -(-time // step) * step


def parse_duration(text: str) -> int:
    """Read `90s`, `1h30m` or `7d`. A capital M is refused, since it could mean months."""
    spelled = text.strip().lower()
    if not spelled or "M" in text or _PART.sub("", spelled):
        raise ValueError(f"{text!r} is not a duration; write a number and a unit, as in 30s, 5m, 24h or 7d")
    return int(sum(Decimal(number) * _UNITS[unit] for number, unit in _PART.findall(spelled)))


def format_duration(duration: int) -> str:
    if duration > DAY and duration % DAY == 0:
        return f"{duration // DAY}d"
    unit = next(unit for unit in ("h", "m", "s", "ms") if duration % _UNITS[unit] == 0)
    return f"{duration // _UNITS[unit]}{unit}"


def format_time(instant: int) -> str:
    moment = EPOCH + timedelta(milliseconds=instant)
    return moment.isoformat(timespec="milliseconds" if instant % SECOND else "seconds").replace("+00:00", "Z")
