"""Compile one random graph, and say how that went."""

import traceback
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from judge import find_faults

import c4ml


@dataclass
class Outcome:
    kind: str  # ok, refused, caught (by build's own check), wrong, traceback or timeout
    message: str = ""
    details: list[str] = field(default_factory=list)

    @property
    def failed(self):
        return self.kind not in ("ok", "refused")


def crashed(error):
    frame = traceback.extract_tb(error.__traceback__)[-1]
    message = f"{type(error).__name__}: {error} ({Path(frame.filename).name}:{frame.lineno})"
    return Outcome("traceback", message, "".join(traceback.format_exception(error)).splitlines())


def outcome_of(graph, check=True):
    """The outcome, and the design if there is one. `check` is `c4ml.compile`'s."""
    design = None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            design = c4ml.compile(graph.model(), check=check)
            faults = find_faults(graph, design)
    except c4ml.C4mlError as error:
        kind = {1: "caught", 2: "refused"}.get(error.exit_status)
        return Outcome(kind, str(error)) if kind and not design else crashed(error), design
    except Exception as error:
        return crashed(error), design
    if not faults:
        return Outcome("ok"), design
    return Outcome("wrong", faults[0].message, [line for f in faults for line in (f.message, *f.worst[1:])]), design
