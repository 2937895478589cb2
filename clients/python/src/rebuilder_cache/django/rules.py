"""Which keys of a Django cache belong to which rule, and how their callables say "no row"."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypedDict

from django.apps import apps
from django.core.exceptions import ImproperlyConfigured, ObjectDoesNotExist

from ..cache import Cache
from ..errors import NotFound


class RuleSettings(TypedDict, total=False):
    pattern: str
    model: str
    bloom: bool


@dataclass(frozen=True)
class Rule:
    pattern: re.Pattern[str]
    model: str | None
    cache: Cache[bytes]

    def load(self, default: Callable[[], object]) -> object:
        """Turns the callable's way to say "no row" into NotFound."""
        if self.model is None:
            if (value := default()) is None:
                raise NotFound
            return value
        does_not_exist = self._does_not_exist(self.model)
        try:
            return default()
        except does_not_exist as error:
            raise NotFound from error

    def no_row(self) -> None:
        """Says "no row" as the callable would."""
        if self.model is not None:
            raise self._does_not_exist(self.model)(f"{self.model} matching the key does not exist.") from None

    @staticmethod
    def _does_not_exist(model: str) -> type[ObjectDoesNotExist]:
        """Is not for start-up, since a cache may be made before the models are."""
        try:
            does_not_exist: type[ObjectDoesNotExist] = apps.get_model(model).DoesNotExist
        except (LookupError, ValueError) as error:
            raise ImproperlyConfigured(f"CACHES: a rule's model {model!r} is unknown: {error}") from error
        return does_not_exist


def make_rule(name: str, settings: RuleSettings, cache: Callable[[str | None], Cache[bytes]]) -> Rule:
    if unknown := settings.keys() - RuleSettings.__annotations__.keys():
        raise ValueError(f"rule {name!r} has unknown settings: {', '.join(sorted(unknown))}")
    try:
        pattern = re.compile(settings["pattern"])
    except (KeyError, re.error) as error:
        raise ValueError(f"rule {name!r} needs a 'pattern', a regular expression for its keys") from error
    return Rule(pattern, settings.get("model"), cache(name if settings.get("bloom") else None))
