"""Time zones, by names that no frame library owns."""

import datetime
import re
from zoneinfo import ZoneInfo

import numpy as np

_EPOCH = datetime.datetime(1970, 1, 1)
# A clock changes only on a quarter of an hour, so one look-up serves all the times in one.
_QUARTER = np.timedelta64(900, "s")
_FIRST, _LAST = np.datetime64("0002", "s"), np.datetime64("9998", "s")


def zone_name(zone: datetime.tzinfo | str | None) -> str | None:
    """Return a name such as "Europe/Oslo" or "+02:00"."""
    if zone is None or isinstance(zone, str):
        return zone
    if (offset := zone.utcoffset(None)) is not None:
        return (
            _EPOCH.replace(tzinfo=datetime.timezone(offset)).isoformat()[19:] if offset else "UTC"
        )
    # dateutil shows the path of a zone's file, and the other libraries its name.
    path = re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?([^/].*)?.*'\)", str(zone))
    return (
        (path[1] or "UTC") if path else getattr(zone, "key", None) or getattr(zone, "zone", "UTC")
    )


def check_zone(zone: str | None, zone_in_training: str | None) -> None:
    if bool(zone) != bool(zone_in_training):
        now, then = ("a", "none") if zone else ("no", "one")
        raise ValueError(f"The dates have {now} time zone, but those in training had {then}.")


def to_local(times: np.ndarray, zone: str | None) -> np.ndarray:
    """Return what the zone's clocks show at these times in UTC."""
    return times if zone in (None, "UTC") else times + _offsets(times, zone, are_local=False)


def to_utc(times: np.ndarray, zone: str | None) -> np.ndarray:
    """Undo `to_local`."""
    return times if zone in (None, "UTC") else times - _offsets(times, zone, are_local=True)


def _offsets(times: np.ndarray, name: str, *, are_local: bool) -> np.ndarray:
    zone = datetime.datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)
    times = np.fmin(np.fmax(times.astype("M8[s]"), _FIRST), _LAST)
    quarters, which = np.unique(times - (times - _FIRST) % _QUARTER, return_inverse=True)
    own = zone if are_local else datetime.UTC
    offsets = [time.replace(tzinfo=own).astimezone(zone).utcoffset() for time in quarters.tolist()]
    return np.array(offsets, "m8[s]")[which]
