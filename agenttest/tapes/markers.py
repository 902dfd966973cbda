"""What differs from one run to the next without meaning anything: paths, keys, the date, the machine."""

import json
import os
import platform
import re
from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime
from functools import cache, cached_property, lru_cache
from urllib.parse import quote

from msgspec import Struct, field

from agenttest.common.redaction import MASK, named_spellings, spellings
from agenttest.common.values import replace
from agenttest.tapes.substitution import Substitution

_MARK = "{{agenttest:"
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_DATE_FORMS = (
    *("{y}-{mm}-{dd}", "{y}/{mm}/{dd}", "{mm}/{dd}/{y}", "{m}/{d}/{y}", "{dd}/{mm}/{y}", "{dd}.{mm}.{y}"),
    *(
        f"{weekday}{form}"
        for weekday in ("", "{Weekday}, ", "{Weekday} ", "{Wkd}, ", "{Wkd} ")
        for month in ("{Month}", "{Mon}")
        for day in ("{d}", "{dd}")
        for form in (f"{month} {day}, {{y}}", f"{month} {day} {{y}}", f"{day} {month} {{y}}")
    ),
)
_SYSTEM = r"(?:linux|darwin|macos|win32|windows)"
_SHELL = r"(?:SHELL=)?(?:/[\w/]*/)?(?:(?:ba|z|da|k|fi|tc|a)?sh|None|unknown)\b"
_MACHINE = re.compile(
    rf"\b(?:platform|os(?: version)?|operating system(?: is)?|kernel|system)(?:: ?| ?= ?|>)\s?{_SYSTEM}\b"
    rf"(?:[- ]\d[\w.+-]*)?"
    rf"|\bshell(?:: ?|=|>){_SHELL}"
    r"|<timezone>[\w/+-]+"
    r"|\b(?:Linux|Darwin) (?:[\w.-]+ )?\d+\.\d+[\w.+-]* (?:#\d|Darwin Kernel)[^\n]*?(?: (?:x86_64|aarch64|arm64))+"
    r"|\b(?:Linux|macOS)-\d[\w.+-]*",
    re.IGNORECASE,
)
_NOT_IN_A_SLUG = re.compile(r"[^A-Za-z0-9]")
_MACHINE_HINTS = ("linux", "darwin", "macos", "win", "shell", "<timezone>")


def marker(name: str) -> str:
    return f"{_MARK}{name}}}}}"


def holds_markers(text: str) -> bool:
    return _MARK in text


@lru_cache(maxsize=64)
def _path_spellings(path: str) -> tuple[str, str]:
    """As a slug, and in a URL."""
    return _NOT_IN_A_SLUG.sub("-", path), quote(path, "", errors="surrogateescape")


@lru_cache(maxsize=64)
def _forms_of_place(value: str) -> set[str]:
    in_json = json.dumps(value)[1:-1]
    return {value, in_json, in_json.replace("/", "\\/")}


def today() -> list[str]:
    """An agent may use local time or UTC."""
    return sorted({date.today().isoformat(), datetime.now(UTC).date().isoformat()})


def this_machine() -> list[str]:
    system = os.uname()
    return [system.release, system.version, *_distribution()]


@cache
def _distribution() -> list[str]:
    """With its version, or at least a second word: `Ubuntu` alone may be anyone's text."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return []
    versioned = (f"{release['NAME']} {release[key]}" for key in ("VERSION", "VERSION_ID") if release.get(key))
    return sorted({name for name in (release["PRETTY_NAME"], *versioned) if " " in name})


class Markers(Struct, dict=True):
    places: Mapping[str, str]
    """Name to this run's value. Where two have one value, the first names it."""
    secrets: Mapping[str, str] = field(default_factory=dict)
    """Like places, but the value must never be stored."""
    masked: Collection[str] = ()
    """Values to drop for good: real keys, which no agent is given."""
    commonplace: Collection[str] = ()
    """Names of places such as /usr, which mean the same everywhere and so stay as they are."""

    @cached_property
    def _values(self) -> dict[str, str]:
        values = {
            f"secret.{name}{spelling}": form
            for name, secret in self.secrets.items()
            for spelling, form in named_spellings(secret).items()
        }
        values |= self.places
        for name, path in self.places.items():
            if path.startswith("/"):
                values[f"{name}.slug"], values[f"{name}.url"] = _path_spellings(path)
        return values | {"literal": _MARK}

    @cached_property
    def to_markers(self) -> Substitution:
        replacements = {form: MASK for secret in (*self.masked, *self.secrets.values()) for form in spellings(secret)}
        words = set()
        for name, value in reversed(self._values.items()):
            # The slug of /app is an ordinary word.
            if name.partition(".")[0] in self.commonplace or (name.endswith(".slug") and value.count("-") < 2):
                continue
            forms = _forms_of_place(value) if name in self.places else {value}
            replacements |= dict.fromkeys(forms, marker(name))
            if name != "literal" and not name.startswith("secret."):
                words |= forms
        return Substitution(replacements, words)

    def mask_too(self, values: Collection[str]) -> None:
        self.masked = [*self.masked, *values]
        self.to_markers = replace(self).to_markers

    @cached_property
    def marker_values(self) -> dict[str, str]:
        return {marker(name): value for name, value in self._values.items()}

    @cached_property
    def from_markers(self) -> Substitution:
        return Substitution(self.marker_values)


class KeptMarkers(Markers):
    """For comparing two tapes with no run at hand: each marker stays as it is."""

    @cached_property
    def _values(self) -> dict[str, str]:
        return {}


class HostMask:
    """Masks the dates and machines of two runs. Both are masked on both sides, so that a date which is part of a
    prompt still matches when it happens to be the day of one of the runs."""

    def __init__(self, days: Collection[str], machine: Collection[str]) -> None:
        self._years = {day[:4] for day in days}
        forms = [form for day in days for form in _spell(date.fromisoformat(day))]
        self._dates = Substitution(dict.fromkeys(forms, "<date>"), [form for form in forms if "-" not in form])
        self._kernel = Substitution(dict.fromkeys(machine, "<kernel>"), machine)

    def mask_machine(self, text: str) -> str:
        lowered = text.lower()
        if any(hint in lowered for hint in _MACHINE_HINTS):
            text = _MACHINE.sub("<machine>", text)
        return self._kernel.text(text)

    def mask_dates(self, text: str) -> str:
        return self._dates.text(text) if any(year in text for year in self._years) else text


class DateOrder:
    """What `HostMask` leaves open: the recording's date may become the replay's, but not the other way round."""

    def __init__(self, recorded: Collection[str], now: Collection[str]) -> None:
        old, new = ({form for day in days for form in _spell(date.fromisoformat(day))} for days in (recorded, now))
        self.matters = bool(old - new and new - old)
        marks = {
            form: "\0" + ("=" if form in old and form in new else "<" if form in old else ">") for form in old | new
        }
        self._marks = Substitution(marks, [form for form in marks if "-" not in form])

    def is_reversed(self, recorded: str, sent: str) -> bool:
        """For two JSON texts that are equal once their dates are masked."""
        return (">", "<") in zip(
            *(re.findall("\0(.)", self._marks.text(text)) for text in (recorded, sent)), strict=False
        )


@lru_cache(maxsize=64)
def _spell(day: date) -> set[str]:
    month, weekday = MONTHS[day.month - 1], WEEKDAYS[day.weekday()]
    numbers = {"y": day.year, "m": day.month, "mm": f"{day.month:02}", "d": day.day, "dd": f"{day.day:02}"}
    names = {"Month": month, "Mon": month[:3], "Weekday": weekday, "Wkd": weekday[:3]}
    return {form.format(**numbers, **names) for form in _DATE_FORMS}
