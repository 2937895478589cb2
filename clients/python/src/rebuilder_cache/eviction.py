"""What a message on a `notify` channel says to drop."""

import json
import re
from dataclasses import dataclass


class Glob:
    """Only an unescaped `*` is special, and a backslash escapes the next character."""

    def __init__(self, pattern: str) -> None:
        self._literals = [""]
        for piece in re.findall(r"\\?.", pattern, re.DOTALL):
            if piece == "\\":
                raise ValueError("the pattern ends in a backslash")
            if piece == "*":
                self._literals.append("")
            else:
                self._literals[-1] += piece[-1]

    def matches(self, key: str) -> bool:
        if len(self._literals) == 1:
            return key == self._literals[0]
        first, *middle, last = self._literals
        if not key.startswith(first):
            return False
        position = len(first)
        for literal in middle:
            if (found := key.find(literal, position)) < 0:
                return False
            position = found + len(literal)
        return key.endswith(last, position)


@dataclass(frozen=True)
class Eviction:
    keys: frozenset[str] = frozenset()
    patterns: tuple[Glob, ...] = ()
    everything: bool = False

    def covers(self, key: str) -> bool:
        return self.everything or key in self.keys or any(glob.matches(key) for glob in self.patterns)


EVERYTHING = Eviction(everything=True)


def parse_message(data: bytes) -> Eviction:
    """A message that cannot be read may have meant any key."""
    try:
        message = json.loads(data)
        if not isinstance(message, dict) or message.get("all") or not {"keys", "patterns"} & message.keys():
            return EVERYTHING
        if type(version := message.get("version", 1)) is not int or version != 1:
            return EVERYTHING
        patterns = map(Glob, _strings(message.get("patterns", [])))
        return Eviction(frozenset(_strings(message.get("keys", []))), tuple(patterns))
    except (ValueError, RecursionError):
        return EVERYTHING


def _strings(member: object) -> list[str]:
    if not isinstance(member, list) or not all(isinstance(each, str) for each in member):
        raise ValueError("not a list of strings")
    return member
