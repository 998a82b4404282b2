"""What jobs return."""

import os
from ctypes import Structure
from dataclasses import dataclass, fields
from textwrap import indent
from typing import Any, TypeVar

Result = TypeVar("Result")


def from_struct(kind: type[Result], struct: Structure, **others: object) -> Result:
    described: Any = kind
    values = {field.name: getattr(struct, field.name) for field in fields(described)}
    text = {name: os.fsdecode(value) for name, value in values.items() if isinstance(value, bytes)}
    return kind(**(values | text | others))


@dataclass(frozen=True)
class Version:
    """One version of a model. It serves wherever a REF does."""

    model: str
    number: int

    def __str__(self) -> str:
        return f"{self.model}:{self.number}"


@dataclass(frozen=True)
class Repair(Version):
    """The version without hazards, and the number of copies that it took."""

    copies: int


@dataclass(frozen=True)
class Tensor:
    """An input or output as the model declares it. None is an unknown size or rank."""

    name: str
    dtype: str
    shape: tuple[int | None, ...] | None


@dataclass(frozen=True)
class Hazard:
    """The fields are the columns of the view `hazards`."""

    kind: str
    node: str
    op: str
    position: int
    tensor: str
    victim: str
    reader: str | None
    certain: bool


@dataclass(frozen=True)
class CaseResult:
    """The outcome of one case. It prints as `modelrepo verify` does, and is true if it passed."""

    model: str
    name: str
    passed: bool
    max_error: float | None
    verdict: str | None
    noise_ratio: float | None
    culprit: str | None
    override: str | None
    summary: str
    report: str

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        override = self.override and f"tolerance overridden by {self.override}"
        words = ["ok  " if self.passed else "FAIL", self.model, self.name, self.summary, override]
        return ("  ".join(filter(None, words)) + "\n" + indent(self.report, " " * 6)).rstrip()


@dataclass(frozen=True, repr=False)
class Verification:
    """The outcome of each case. It is true if all passed."""

    cases: tuple[CaseResult, ...]

    @property
    def passed(self) -> int:
        return sum(case.passed for case in self.cases)

    @property
    def failed(self) -> int:
        return len(self.cases) - self.passed

    def __bool__(self) -> bool:
        return self.failed == 0

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.cases), f"{self.passed} passed, {self.failed} failed"])
