"""Creation of a study directory that is ready to be served."""

from collections.abc import Sequence
from pathlib import Path

from crowd.design.stimuli import write_clip_audio
from crowd.design.tasks import design_tasks
from crowd.records import Song, StudyData
from crowd.storage.study import CONSENT_FILE_NAME, Study, StudySettings, require_no_study
from data_adapters.errors import InputError

DEFAULT_CONSENT_TEXT = """\
You are invited to a research study on how people hear the parts of a song. After a short hearing
check, you will listen to about ten clips of 20 seconds and say where the music changes. That takes
about six minutes, and a few more the first time. You need headphones and a quiet place.

We keep your answers, a short survey and, if you came from a platform, your id there, which is only
used to pay you and to know you when you return. The answers may be published, without that id.

Taking part is your own choice, and you can stop at any time by closing the page. You must be at
least 18 years old.
"""


def create_planned_study(
    songs: Sequence[Song],
    directory: Path,
    settings: StudySettings,
    hidden_titles: Sequence[str] = (),
    seed: int = 0,
) -> StudyData:
    """Design the tasks, and write the clip audio, the consent text and the database.

    Args:
        songs: Songs to study. Those without a recording are skipped.
        directory: The new study directory. An existing consent text in it is kept.
        settings: Listeners per clip and reward.
        hidden_titles: Passed to `design_tasks`.
        seed: Passed to `design_tasks`.

    Returns:
        The plan that was stored.

    Raises:
        InputError: `directory` contains a study, or no song has a recording.
    """
    require_no_study(directory)
    recorded_songs = [song for song in songs if song.audio]
    if not recorded_songs:
        raise InputError("found no recordings. Pass a directory with files such as .mp3 or .wav.")
    plan = design_tasks(recorded_songs, hidden_titles, seed)
    if titles := [song.title for song in songs if not song.audio]:
        plan.skipped.append(f"{len(titles)} labelled songs with no recording, such as {titles[0]}")
    # Encode first, so that an unreadable recording leaves no incomplete database.
    write_clip_audio(directory, plan)
    if not (consent_path := directory / CONSENT_FILE_NAME).exists():
        consent_path.write_text(DEFAULT_CONSENT_TEXT, encoding="utf-8")
    with Study.create_empty(directory, settings) as study:
        study.merge_data(plan)
    return plan
