import boto3
import pytest
from botocore.stub import Stubber
from defusedxml.ElementTree import fromstring

from crowd import mturk
from crowd.formats.ingest import ingest_answers
from crowd.storage.study import Study
from data_adapters.errors import InputError

SITE_URL = "https://listen.example"
LIVE_LINK = {"platform": "mturk", "submit_to": "https://www.mturk.com"}


@pytest.fixture
def stubber(monkeypatch):
    """Make `boto3.client` return a stubbed client, and record its endpoints and parameters."""
    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
    with Stubber(boto3.client("mturk", "us-east-1", **keys)) as stub:
        stub.endpoints, stub.calls = [], []

        def create_client(*_, endpoint_url):
            stub.endpoints.append(endpoint_url)
            return stub.client

        monkeypatch.setattr(boto3, "client", create_client)
        events = stub.client.meta.events
        events.register("provide-client-params.*.*", lambda params, **_: stub.calls.append(params))
        yield stub
        stub.assert_no_pending_responses()


def expect_publish_calls(stubber, hit_ids, existing_hits=()):
    stubber.add_response("list_hits", {"HITs": list(existing_hits)})
    for hit_id in hit_ids:
        stubber.add_response("create_hit", {"HIT": {"HITId": hit_id}})


def build_assignment(worker, fields, status="Submitted"):
    answers = "".join(
        f"<Answer><QuestionIdentifier>{name}</QuestionIdentifier><FreeText>{text}</FreeText></Answer>"
        for name, text in fields.items()
    )
    schema = f"{mturk.SCHEMA_BASE_URL}/2005-10-01/QuestionFormAnswers.xsd"
    return {
        "AssignmentId": fields["assignmentId"],
        "WorkerId": worker,
        "AssignmentStatus": status,
        "Answer": f'<QuestionFormAnswers xmlns="{schema}">{answers}</QuestionFormAnswers>',
    }


@pytest.fixture
def forms(study, make_listener):
    """The forms of a careful worker, an inattentive worker, and a copy of the first form."""
    fields = {
        name: make_listener(name, session=f"3{name}", **LIVE_LINK)
        .start_task()
        .finish_task(careful)["fields"]
        for name, careful in (("GOOD", True), ("IDLE", False))
    }
    return fields | {"COPY": fields["GOOD"] | {"assignmentId": "3COPY"}}


def test_publish_by_default_uses_sandbox_and_creates_each_hit_once(study, stubber, run_crowd):
    expect_publish_calls(stubber, "ABC")
    assert run_crowd("publish", study.directory, "--url", SITE_URL, "--json")["tasks"] == 3
    hit = stubber.calls[1]
    assert (hit["Reward"], hit["MaxAssignments"]) == ("1.20", 20)
    assert fromstring(hit["Question"]).findtext("{*}ExternalURL") == f"{SITE_URL}/?batch=main"
    expect_publish_calls(stubber, "")
    assert run_crowd("publish", study.directory, "--url", SITE_URL, "--json")["tasks"] == 0
    expect_publish_calls(stubber, "DEF")
    text = run_crowd("publish", study.directory, "--url", SITE_URL, "--live")
    assert "live, for up to $100.80" in text
    assert stubber.endpoints == [mturk.SANDBOX_ENDPOINT] * 2 + [mturk.LIVE_ENDPOINT]
    with pytest.raises(InputError, match="https://"):
        run_crowd("publish", study.directory, "--url", "http://listen.example")


def test_publish_after_lost_response_does_not_duplicate_hit(study, stubber, run_crowd):
    expect_publish_calls(stubber, "A")
    stubber.add_client_error("create_hit", "ServiceFault")
    with pytest.raises(InputError, match=r"closed on 30 September 2026.*Prolific"):
        run_crowd("publish", study.directory, "--url", SITE_URL)
    unrecorded_hit = {"HITId": "B", "RequesterAnnotation": stubber.calls[-1]["RequesterAnnotation"]}
    expect_publish_calls(stubber, "C", [unrecorded_hit])
    assert run_crowd("publish", study.directory, "--url", SITE_URL, "--json")["tasks"] == 1
    assert [hit_id for (hit_id,) in study.connection.execute("SELECT hit_id FROM hits")] == [*"ABC"]


@pytest.mark.parametrize(
    ("flags", "status", "actions"),
    [
        ([], "Submitted", []),
        (["--approve"], "Submitted", ["approve", "approve", "approve"]),
        (["--approve", "--reject"], "Submitted", ["approve", "reject", "reject"]),
        (["--approve", "--reject"], "Approved", []),
    ],
)
def test_collect_with_flags_approves_and_rejects_only_as_requested(
    study, forms, stubber, run_crowd, flags, status, actions
):
    # A copy of the study that was never served has no answers.
    study.connection.execute("DELETE FROM answers")
    study.connection.execute("INSERT INTO hits VALUES ('token', 'HIT', 1)")
    first, *rest = (build_assignment(name, fields, status) for name, fields in forms.items())
    parameters = {"HITId": "HIT", "MaxResults": 100}
    stubber.add_response(
        "list_assignments_for_hit", {"Assignments": [first], "NextToken": "2"}, parameters
    )
    stubber.add_response(
        "list_assignments_for_hit", {"Assignments": rest}, parameters | {"NextToken": "2"}
    )
    for action in actions:
        stubber.add_response(f"{action}_assignment", {})
    counts = run_crowd("collect", study.directory, "--live", "--json", *flags)
    assert (counts["assignments"], counts["without_receipt"], counts["new_answers"]) == (3, 1, 20)
    assert counts["approved"] == actions.count("approve")
    assert counts["rejected"] == actions.count("reject")
    assert counts["waiting"] == (0 if flags else 3)
    reviewed_ids = [call["AssignmentId"] for call in stubber.calls[2:]]
    assert reviewed_ids == (["3GOOD", "3IDLE", "3COPY"] if actions else [])


def test_ingest_of_signed_forms_matches_answers_stored_by_server(study, forms, tmp_path):
    names = [name for name in forms["GOOD"] if name != "assignmentId"]
    lines = [["WorkerId", "AssignmentId", *(f"Answer.{name}" for name in names)]]
    lines += [
        [worker, fields["assignmentId"], *map(fields.get, names)]
        for worker, fields in forms.items()
    ]
    (path := tmp_path / "batch.csv").write_text("\n".join(map(",".join, lines)))
    counts, skipped = ingest_answers([path], study.directory)
    assert counts == (0, 20, 0)
    assert "line 4" in skipped[0]
    with pytest.raises(InputError, match="the study that it came from"):
        ingest_answers([path], Study.create_empty(tmp_path / "other").directory)
