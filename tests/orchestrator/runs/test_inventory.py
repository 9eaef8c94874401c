"""Publication, reading and pruning in an output directory on S3."""

from orchestrator.reporting.stored import StoredResult
from orchestrator.runs.inventory import prune_output_directory
from orchestrator.runs.launches import LaunchRecorder
from orchestrator.runs.publishing import Publisher
from tests.orchestrator.common.conftest import directory, running_server, server  # noqa: F401


def test_prune_on_s3_keeps_the_runs_of_the_latest_and_the_earlier_result(directory):  # noqa: F811
    first_id, second_id, unused_id = (digit * 20 for digit in "abc")
    (directory / f"runs/{unused_id}/result-0.json").write_json({})
    for training_id, accuracy in ((first_id, 0.25), (second_id, 0.5)):
        (directory / f"runs/{training_id}/result-0.json").write_json({})
        recorder, publisher = LaunchRecorder(directory, "grid", {}), Publisher(directory / "grid")
        recorder.add_runs([(training_id, "row")])
        songs = f"test_set,system,song,ACC,data\nc,row,c/a,{accuracy},synthetic\n"
        publisher.add_files({"songs.csv": songs.encode()})
        replaced_names = publisher.commit_files(recorder.serialize_result())
        recorder.delete_pending_records()

    prune_output_directory(directory, delete=True)

    remaining_ids = {name.partition("/")[0] for name in (directory / "runs").list_files()}
    assert remaining_ids == {first_id, second_id}
    tables = (StoredResult(name, directory.uri).read_table() for name in (*replaced_names, "grid"))
    assert [table.records[0]["ACC"] for table in tables] == [0.25, 0.5]
