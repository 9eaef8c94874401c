"""The commands that design a new study: `musfa crowd plan` and `simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from data_adapters.errors import InputError
from orchestrator.cli.crowd import options, output


def run_plan(
    song_directory: Annotated[
        Path, Argument(metavar="SONGS", help="A directory of recordings, some with label files.")
    ],
    study_directory: options.StudyOption,
    label_directory: options.LabelsOption = None,
    listeners_per_clip: options.ListenersOption = 20,
    reward_usd: options.RewardOption = 1.2,
    hidden_titles: options.HiddenOption = None,
    batch_per_subdirectory: options.BatchFlag = False,
    seed: options.SeedOption = 0,
    as_json: options.JsonFlag = False,
) -> None:
    """Divide songs into clips and tasks, and print the cost."""
    from crowd.design.planning import create_planned_study
    from crowd.design.songs import discover_songs
    from crowd.storage.study import CONSENT_FILE_NAME, StudySettings

    songs, skipped = discover_songs(song_directory, label_directory, batch_per_subdirectory)
    output.print_skipped(skipped)
    settings = StudySettings(listeners_per_clip=listeners_per_clip, reward_usd=reward_usd)
    plan = create_planned_study(songs, study_directory, settings, hidden_titles or (), seed)
    output.print_skipped(plan.skipped)
    summary, text = output.describe_plan(plan, settings)
    consent_path = study_directory / CONSENT_FILE_NAME
    text += f"\nEdit {consent_path}, then run: musfa crowd serve {study_directory}"
    output.print_result(as_json, summary, text)


def run_simulate(
    song_directory: Annotated[
        Path, Argument(metavar="SONGS", help="A directory of label files, a corpus or a study.")
    ],
    study_directory: options.StudyOption,
    listeners_per_clip: options.ListenersOption = 20,
    reward_usd: options.RewardOption = 1.2,
    spammer_fraction: Annotated[
        float, Option("--spammers", min=0, max=1, help="The fraction of listeners who spam.")
    ] = 0.25,
    target_f: Annotated[
        float | None, Option(min=0, max=1, help="Find the listeners and cost for this F at 3 s.")
    ] = None,
    hidden_titles: options.HiddenOption = None,
    batch_per_subdirectory: options.BatchFlag = False,
    seed: options.SeedOption = 0,
    as_json: options.JsonFlag = False,
) -> None:
    """Plan a study of labelled songs, and write simulated listeners' answers as a batch CSV."""
    from crowd.design.songs import discover_songs
    from crowd.design.tasks import design_tasks
    from crowd.listeners import Crowd
    from crowd.simulation.batch_writer import write_batch_csv
    from crowd.simulation.simulator import simulate_assignments
    from crowd.storage.study import Study, StudySettings, contains_study, require_no_study

    require_no_study(study_directory)
    if (batch_path := study_directory / "batch.csv").exists():
        raise InputError(f"{batch_path}: would be overwritten. Pass a new directory as --out.")
    if contains_study(song_directory):
        with Study(song_directory) as source:
            songs = source.read_songs()
    else:
        songs, skipped = discover_songs(song_directory, None, batch_per_subdirectory)
        output.print_skipped(skipped)
    output.print_skipped([f"{song.title}: has no labels" for song in songs if not song.experts])
    hidden_titles = hidden_titles or [song.title for song in songs if song.hidden]
    plan = design_tasks([song for song in songs if song.experts], hidden_titles, seed)
    output.print_skipped(plan.skipped)
    settings = StudySettings(listeners_per_clip=listeners_per_clip, reward_usd=reward_usd)
    crowd = Crowd(spammer_fraction=spammer_fraction)
    simulated = simulate_assignments(plan, listeners_per_clip, crowd, seed)
    with Study.create_empty(study_directory, settings) as study:
        study.merge_data(plan)
    write_batch_csv(simulated, settings, batch_path)
    summary, text = output.describe_plan(plan, settings)
    summary |= {"simulated": True, "listeners": len(simulated.listeners), "batch": str(batch_path)}
    text += (
        f"\nSimulated {summary['listeners']:,} listeners. "
        f"Next: musfa crowd ingest {batch_path} --out {study_directory}"
    )
    if target_f is not None:
        from crowd.simulation.sample_size import report_sample_size, sweep_listener_counts

        table = sweep_listener_counts(plan, settings, crowd, seed)
        summary["planner"], recommendation = report_sample_size(table, target_f, study_directory)
        text += f"\n\n{recommendation}"
    output.print_result(as_json, summary, text)
