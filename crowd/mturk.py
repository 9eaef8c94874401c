"""Mechanical Turk: publishing a study's tasks, and collecting and reviewing the assignments."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode, urlsplit
from xml.sax.saxutils import escape

import boto3
from botocore.exceptions import BotoCoreError, ClientError
from defusedxml.ElementTree import fromstring

from crowd.analysis.quality_control import classify_listeners
from crowd.formats.batch_results import format_worker_key, parse_batch_rows, parse_signed_marks
from crowd.storage.study import Study
from data_adapters.errors import InputError

SANDBOX_ENDPOINT = "https://mturk-requester-sandbox.us-east-1.amazonaws.com"
LIVE_ENDPOINT = "https://mturk-requester.us-east-1.amazonaws.com"
SCHEMA_BASE_URL = "http://mechanicalturk.amazonaws.com/AWSMechanicalTurkDataSchemas"
SECONDS_PER_DAY = 24 * 3600
HIT_PARAMETERS = {
    "Title": "Listen to ten short music clips and mark where the music changes",
    "Description": "About six minutes. You need headphones, and must pass a short hearing check.",
    "Keywords": "music, listening, audio",
    "AssignmentDurationInSeconds": 3600,  # the pilot's listeners found its time limit too short
    "LifetimeInSeconds": 7 * SECONDS_PER_DAY,
    "AutoApprovalDelayInSeconds": 3 * SECONDS_PER_DAY,
}


@contextmanager
def open_client(live: bool) -> Iterator[Any]:
    """Yield a boto3 client for the live or sandbox endpoint. Its errors become `InputError`."""
    endpoint = LIVE_ENDPOINT if live else SANDBOX_ENDPOINT
    try:
        yield boto3.client("mturk", "us-east-1", endpoint_url=endpoint)
    except (BotoCoreError, ClientError) as error:
        raise InputError(
            f"Mechanical Turk closed on 30 September 2026, and the request failed: {error}. "
            "Recruit through Prolific or a plain link with `musfa crowd serve`, and import "
            "downloaded batch results with `musfa crowd ingest`."
        ) from None


def validate_site_url(url: str) -> None:
    """Raise `InputError` unless `url` is an HTTPS URL without a query or fragment."""
    parts = urlsplit(url)
    if parts.scheme != "https" or not parts.netloc or parts.query or parts.fragment:
        raise InputError(
            f"--url {url}: must be the site's https:// URL, without a query or fragment."
        )


def publish_hits(
    study: Study, client: Any, site_url: str, live: bool, batch: str | None = None
) -> int:
    """Create one HIT for each task that has none, and return the number created.

    Args:
        study: The planned study, which records the HIT ids.
        client: A client from `open_client(live)`.
        site_url: The public URL of the study's site.
        live: Whether `client` uses the live endpoint.
        batch: Publish only this batch. None publishes all.

    Raises:
        InputError: The study or the batch has no tasks.
    """
    task_batches = study.read_clips().dropna(subset="task").groupby("task")["batch"].first()
    if batch is not None:
        task_batches = task_batches[task_batches == batch]
    if task_batches.empty:
        raise InputError(
            f"{study.directory}: has no tasks to publish. Check --batch, or plan a study."
        )
    # A create_hit response may have been lost, and UniqueRequestToken expires after 24 hours.
    remote_hit_ids = {
        hit.get("RequesterAnnotation"): hit["HITId"]
        for hit in _fetch_all_pages(client, "list_hits", "HITs")
    }
    stored_tokens = {token for (token,) in study.connection.execute("SELECT token FROM hits")}
    created_count = 0
    for task, task_batch in task_batches.items():
        token = study.compute_hmac("hit", live, int(task))
        if token in stored_tokens:
            continue
        if token not in remote_hit_ids:
            remote_hit_ids[token] = client.create_hit(
                **HIT_PARAMETERS,
                Reward=f"{study.settings.reward_usd:.2f}",
                MaxAssignments=study.settings.listeners_per_clip,
                Question=_build_question_xml(site_url, task_batch),
                RequesterAnnotation=token,
                UniqueRequestToken=token,
            )["HIT"]["HITId"]
            created_count += 1
        study.connection.execute(
            "INSERT OR IGNORE INTO hits VALUES (?, ?, ?)", (token, remote_hit_ids[token], live)
        )
    return created_count


def collect_assignments(
    study: Study, client: Any, live: bool, approve: bool, reject: bool
) -> dict[str, int]:
    """Store the answers of all assignments, then review those with status "Submitted".

    Args:
        study: The study whose HITs are fetched.
        client: A client from `open_client(live)`.
        live: Whether `client` uses the live endpoint.
        approve: Approve every submitted assignment that `reject` does not reject, including
            those of listeners whom the analysis excludes.
        reject: Reject the assignments of rejected listeners, and those without a valid receipt.

    Returns:
        The counts `assignments`, `without_receipt`, `new_answers`, `approved`, `rejected` and
        `waiting`.

    Raises:
        InputError: The study has no HITs on this endpoint.
    """
    hit_rows = study.connection.execute(
        "SELECT hit_id FROM hits WHERE live = ? ORDER BY rowid", [live]
    ).fetchall()
    if not hit_rows:
        detail = "live HITs. Omit --live" if live else "sandbox HITs. Add --live for paid HITs"
        raise InputError(f"{study.directory}: has no {detail}, or run `publish` first.")
    rows = [
        (f"assignment {assignment['AssignmentId']}", _assignment_to_row(assignment, live))
        for (hit_id,) in hit_rows
        for assignment in _fetch_all_pages(
            client, "list_assignments_for_hit", "Assignments", HITId=hit_id
        )
    ]
    signed_rows = {location: row for location, row in rows if parse_signed_marks(study, row)}
    merge_counts = study.merge_data(parse_batch_rows(signed_rows.items(), study))
    statuses = classify_listeners(study.read_snapshot()).set_index("pseudonym")["status"]
    counts = {
        "assignments": len(rows),
        "without_receipt": len(rows) - len(signed_rows),
        "new_answers": merge_counts.new,
        "approved": 0,
        "rejected": 0,
        "waiting": 0,
    }
    for location, row in rows:
        if row["assignmentstatus"] != "Submitted":
            continue
        feedback = None
        if location not in signed_rows:
            feedback = "The task was not done on the study's site."
        elif statuses[study.derive_pseudonym(format_worker_key(row["workerid"]))] == "rejected":
            feedback = "Clips with a clear, known change were not marked there."
        if reject and feedback:
            client.reject_assignment(AssignmentId=row["assignmentid"], RequesterFeedback=feedback)
            counts["rejected"] += 1
        elif approve:
            client.approve_assignment(AssignmentId=row["assignmentid"])
            counts["approved"] += 1
        else:
            counts["waiting"] += 1
    return counts


def _build_question_xml(site_url: str, batch: str) -> str:
    url = escape(f"{site_url.rstrip('/')}/?{urlencode({'batch': batch})}")
    return (
        f'<ExternalQuestion xmlns="{SCHEMA_BASE_URL}/2006-07-14/ExternalQuestion.xsd">'
        f"<ExternalURL>{url}</ExternalURL><FrameHeight>0</FrameHeight></ExternalQuestion>"
    )


def _fetch_all_pages(
    client: Any, operation: str, result_key: str, **arguments: str
) -> list[dict[str, Any]]:
    pages = client.get_paginator(operation).paginate(
        **arguments, PaginationConfig={"PageSize": 100}
    )
    return [item for page in pages for item in page[result_key]]


def _assignment_to_row(assignment: dict[str, Any], live: bool) -> dict[str, str]:
    """Convert an assignment from the API to a batch results row with lower-case keys."""
    row = {
        name.lower(): assignment[name] for name in ("AssignmentId", "WorkerId", "AssignmentStatus")
    }
    row["requesterannotation"] = "" if live else "sandbox"
    for answer in fromstring(assignment.get("Answer") or "<none/>").iterfind("{*}Answer"):
        name = answer.findtext("{*}QuestionIdentifier", "").lower()
        row[f"answer.{name}"] = answer.findtext("{*}FreeText", "").strip()
    return row
