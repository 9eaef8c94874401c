"""Arguments and options that several `musfa crowd` commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class AcceptanceRule(StrEnum):
    """The values of `--rule`."""

    ODDS = "odds"
    PAPER = "paper"


StudyArgument = Annotated[Path, Argument(metavar="STUDY", help="The study directory.")]
StudyOption = Annotated[Path, Option("--out", help="The study directory.")]
JsonFlag = Annotated[bool, Option("--json", help="Print one JSON document.")]
LabelsOption = Annotated[
    Path | None, Option("--labels", help="A directory of label files named like the songs.")
]
ListenersOption = Annotated[
    int, Option("--listeners", min=1, max=10_000, help="Paid listeners per clip.")
]
RewardOption = Annotated[float, Option("--reward", min=0, max=1000, help="US dollars per task.")]
HiddenOption = Annotated[
    list[str] | None, Option("--hidden", help="A song that supplies hidden clips; repeatable.")
]
BatchFlag = Annotated[bool, Option("--batch-folders", help="Make each subdirectory a batch.")]
SeedOption = Annotated[int, Option("--seed", min=0)]
RuleOption = Annotated[
    AcceptanceRule, Option("--rule", help="The rule that accepts listeners by their hidden clips.")
]
LiveFlag = Annotated[bool, Option("--live", help="Use the live MTurk endpoint, which costs money.")]
