"""Simulated assignments as the batch results CSV that MTurk would provide."""

import csv
from itertools import groupby
from pathlib import Path

import numpy as np

from crowd.design.tasks import CLIPS_PER_TASK
from crowd.formats.batch_results import EMPTY_CELL, NO_CHANGE_CELL, encode_clip_descriptor
from crowd.records import StudyData
from crowd.storage.study import StudySettings

MTURK_COLUMNS = """
    HITId HITTypeId Title Description Keywords Reward CreationTime MaxAssignments
    RequesterAnnotation AssignmentDurationInSeconds AutoApprovalDelayInSeconds Expiration
    NumberOfSimilarHITs LifetimeInSeconds AssignmentId WorkerId AssignmentStatus AcceptTime
    SubmitTime AutoApprovalTime ApprovalTime RejectionTime RequesterFeedback WorkTimeInSeconds
    LifetimeApprovalRate Last30DaysApprovalRate Last7DaysApprovalRate
""".split()  # noqa: SIM905


def write_batch_csv(simulated: StudyData, settings: StudySettings, path: Path) -> None:
    """Write a row to `path` for each assignment in the result of `simulate_assignments`."""
    clip_numbers = range(1, CLIPS_PER_TASK + 2)
    columns = [
        *MTURK_COLUMNS,
        *(f"Input.clip_{number}" for number in clip_numbers),
        *(f"Answer.mark_{number}" for number in clip_numbers),
        *("Answer.screening", "Answer.musician", "Answer.feedback"),
    ]
    clips = simulated.clips[["song", "start_s", "end_s", "batch", "expected"]]
    descriptors = {clip_id: encode_clip_descriptor(*row) for clip_id, *row in clips.itertuples()}
    listeners = simulated.listeners.to_dict("index")
    answers = simulated.answers[["listener", "task", "clip", "time_s", "is_submitted"]]
    assignments = groupby(answers.itertuples(index=False), lambda answer: answer[:2])
    with path.open("w", encoding="utf-8", newline="") as file:
        # As in MTurk's files, the last two columns occur in the header only.
        csv.writer(file, quoting=csv.QUOTE_ALL).writerow([*columns, "Approve", "Reject"])
        writer = csv.DictWriter(file, columns, quoting=csv.QUOTE_ALL)
        for (listener_id, task), task_answers in assignments:
            listener = listeners[listener_id]
            musician_cell = "yes" if listener["musician"] else "no"
            row = {
                "HITId": f"3SIMULATEDHIT{task}",
                "HITTypeId": "3SIMULATEDTYPE",
                "Title": "Simulated listeners",
                "Reward": f"${settings.reward_usd:.2f}",
                "MaxAssignments": settings.listeners_per_clip,
                "RequesterAnnotation": "simulated",
                "AssignmentId": f"3SIMULATED{listener_id}TASK{task}",
                "WorkerId": listener["worker"].removeprefix("mturk:"),
                "AssignmentStatus": "Submitted",
                "Answer.screening": listener["screening"],
                "Answer.musician": musician_cell if listener["submitted"] else EMPTY_CELL,
                "Answer.feedback": EMPTY_CELL,
            }
            for number, (_, _, clip_id, time_s, is_submitted) in enumerate(task_answers, 1):
                mark_cell = NO_CHANGE_CELL if np.isnan(time_s) else time_s
                row[f"Input.clip_{number}"] = descriptors[clip_id]
                row[f"Answer.mark_{number}"] = mark_cell if is_submitted else EMPTY_CELL
            writer.writerow(row)
