"""The commands that collect answers: `musfa crowd serve`, `publish`, `collect` and `ingest`."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orchestrator.cli.crowd import options, output


def run_serve(
    study_directory: options.StudyArgument,
    host: Annotated[str, Option(help="The address to bind.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    prolific_code: Annotated[str | None, Option(help="Prolific's completion code.")] = None,
    sessions_per_hour: Annotated[
        int, Option(min=1, help="The limit on new sessions from one IP address.")
    ] = 30,
) -> None:
    """Run the listeners' site."""
    import uvicorn

    from crowd.storage.study import Study
    from crowd.web.server import (
        bind_socket,
        create_app,
        derive_completion_code,
        derive_owner_password,
    )

    with Study(study_directory) as study:
        app = create_app(study, prolific_code, sessions_per_hour)
        listening_socket = bind_socket(host, port)
        password_path = study_directory / "owner-password"
        password_path.touch(mode=0o600)
        password_path.write_text(derive_owner_password(study))
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        output.print_notice(
            f"Listeners: {url}/\n"
            f"Owner: {url}/owner/progress, with the password in {password_path}\n"
            f"Prolific's completion code: {prolific_code or derive_completion_code(study)}"
        )
        # An access log would contain worker ids and IP addresses.
        config = uvicorn.Config(app, access_log=False, log_level="warning", ws="none")
        with listening_socket, suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listening_socket])


def run_publish(
    study_directory: options.StudyArgument,
    url: Annotated[str, Option(help="The https:// URL at which the study is served.")],
    batch: Annotated[str | None, Option(help="Publish only this batch.")] = None,
    live: options.LiveFlag = False,
    as_json: options.JsonFlag = False,
) -> None:
    """For MTurk, which closed on 30 September 2026: create a HIT for each unpublished task."""
    from crowd import mturk
    from crowd.design.cost import estimate_cost
    from crowd.storage.study import Study

    with Study(study_directory) as study:
        study.require_writable()
        mturk.validate_site_url(url)
        with mturk.open_client(live) as client:
            hit_count = mturk.publish_hits(study, client, url, live, batch)
    cost = estimate_cost(hit_count, study.settings)
    detail = f"live, for up to ${cost.total_usd:,.2f}" if live else "in the sandbox, at no cost"
    text = f"Posted {cost.tasks} new HITs {detail}."
    output.print_result(as_json, {"live": live, **asdict(cost)}, text)


def run_collect(
    study_directory: options.StudyArgument,
    live: options.LiveFlag = False,
    approve: Annotated[bool, Option("--approve", help="Pay all submitted assignments.")] = False,
    reject: Annotated[bool, Option("--reject", help="Do not pay rejected listeners.")] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """For MTurk, which closed on 30 September 2026: fetch and review the assignments."""
    from crowd import mturk
    from crowd.storage.study import Study

    with Study(study_directory) as study, mturk.open_client(live) as client:
        counts = mturk.collect_assignments(study, client, live, approve, reject)
    text = "\n".join(f"{name.replace('_', ' ')}: {count}" for name, count in counts.items())
    output.print_result(as_json, counts, text)


def run_ingest(
    files: Annotated[
        list[Path], Argument(help="Batch CSVs, answers.json or the pilot's directory.")
    ],
    study_directory: options.StudyOption,
    label_directory: options.LabelsOption = None,
    rule: options.RuleOption = options.AcceptanceRule.ODDS,
    as_json: options.JsonFlag = False,
) -> None:
    """Import answers into a new or existing study. Importing a file again changes nothing."""
    from crowd.formats.ingest import ingest_answers

    counts, skipped = ingest_answers(files, study_directory, label_directory)
    output.print_skipped(skipped)
    if counts.conflicting:
        output.print_notice(
            f"{counts.conflicting} answers differ from the stored answers, which are kept."
        )
    status, text = output.describe_study_status(study_directory, rule)
    text += f"\nAdded {counts.new:,} answers; {counts.known:,} were already stored."
    output.print_result(as_json, counts._asdict() | status | {"skipped": skipped}, text)
