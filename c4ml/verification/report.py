"""What `verify` found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Agreement:
    """One tensor of the lowered graph against the model's. Errors are in steps of the hardware's code."""

    tensor: str
    exact: bool  # whether it is meant to be
    equal: float
    within_one: float
    worst_steps: float
    mean_steps: float
    sqnr_db: float | None  # for the spectrum of an FFT


@dataclass(frozen=True)
class Report:
    failures: list[str]
    seed: int
    simulator: str
    simulated_samples: int
    tests: dict[str, bool]
    latency_cycles: int | None
    interval_cycles: float | None
    compared_samples: int
    stretches: list[Agreement]  # each from the hardware's own codes at the quantizers before it
    end_to_end: list[Agreement]
    waves: str | None

    @property
    def passed(self) -> bool:
        return not self.failures
