"""What the scheduler's half of the connector and each rank's half tell each other."""

from dataclasses import dataclass, field
from typing import NamedTuple

from concordia._errors import Error


class Block(NamedTuple):
    name: str  # of its object
    index_in_pool: int


@dataclass
class Plan:
    """One step's work, the same for every rank."""

    loads: dict[str, list[Block]] = field(default_factory=dict)  # by request
    saves: list[Block] = field(default_factory=list)
    touches: list[str] = field(default_factory=list)  # the last will be evicted last
    on_trial: bool = False  # some restored request has yet to produce a token


@dataclass
class Report:
    """What has happened on one rank since its last report."""

    found: set[str] = field(default_factory=set)  # at start-up
    room: int = 0  # at start-up: the store's size, in blocks
    unsaved: set[str] = field(default_factory=set)  # worth saving again
    evicted: set[str] = field(default_factory=set)
    notices: dict[str, str] = field(default_factory=dict)  # by kind, of which one is printed
    failure: str = ""  # why this rank has given up


class Unprotected(Error):
    """Why a server or a request must run without its blocks being saved."""


def explain(error: Exception) -> str:
    if isinstance(error, Error | OSError):
        return str(error)
    return f"the connector failed with {error!r}"
