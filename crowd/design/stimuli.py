"""Audio stimuli: the clips, the practice clip and the sounds of the hearing screening."""

from pathlib import Path

import numpy as np

from crowd.records import CLIP_DURATION_S, StudyData
from crowd.storage.study import PRACTICE_CLIP_ID, get_clip_path
from data_adapters.common.progress import iterate_with_progress
from data_adapters.files import audio
from data_adapters.files.encoding import encode_mp3, encode_wav

SAMPLE_RATE_HZ = 32000  # LAME is ten times slower at 44.1 kHz with this bit rate
BIT_RATE = 96_000
CLIP_SAMPLE_COUNT = int(CLIP_DURATION_S * SAMPLE_RATE_HZ)
PRACTICE_BOUNDARY_S = 12.0
EXTREME_TONES_HZ = (55, 10_000)  # laptop and phone speakers fail to reproduce one of them
MIDDLE_TONES_HZ = (116, 244, 513, 1079, 2268, 4763)
TONE_SLOT_S = 0.8
_DEFAULT_TONE_AMPLITUDE = 0.08
_TONE_AMPLITUDES = {55: 0.7, 116: 0.25, 10_000: 0.15}  # by Hz: higher where hearing is weaker


def write_clip_audio(study_directory: Path, plan: StudyData) -> None:
    """Write the practice clip and an MP3 file for each clip of `plan`.

    Each file is named by the id that its clip gets in a new database: its row index plus 1.
    Every song of `plan` must have a recording.
    """
    practice_path = get_clip_path(study_directory, PRACTICE_CLIP_ID)
    practice_path.parent.mkdir(parents=True, exist_ok=True)
    for song in iterate_with_progress(plan.songs, "Encoding clips"):
        assert song.audio is not None
        samples = audio.load_audio(Path(song.audio), SAMPLE_RATE_HZ)
        for index, start_s in plan.clips["start_s"][plan.clips["song"] == song.title].items():
            path = get_clip_path(study_directory, index + 1)
            write_clip_mp3(path, samples[round(start_s * SAMPLE_RATE_HZ) :])
    write_clip_mp3(practice_path, synthesize_practice_clip())


def write_clip_mp3(path: Path, samples: np.ndarray) -> None:
    """Encode one clip at a constant bit rate and without tags, so that all files have one size.

    Args:
        path: Output file.
        samples: Mono float32 audio at `SAMPLE_RATE_HZ`, shape (samples,). It is truncated or
            zero-padded to `CLIP_DURATION_S`.
    """
    samples = np.pad(samples[:CLIP_SAMPLE_COUNT], (0, max(0, CLIP_SAMPLE_COUNT - len(samples))))
    path.write_bytes(encode_mp3(samples, SAMPLE_RATE_HZ, BIT_RATE))


def synthesize_practice_clip() -> np.ndarray:
    """Synthesize an arpeggio whose tempo, pitch and timbre change at `PRACTICE_BOUNDARY_S`.

    An excerpt of a study song would bias that song's answers or reveal a hidden song.

    Returns:
        Mono float32 audio at `SAMPLE_RATE_HZ`, shape (`CLIP_SAMPLE_COUNT`,).
    """
    times_s = np.arange(CLIP_SAMPLE_COUNT) / SAMPLE_RATE_HZ
    is_second_part = times_s >= PRACTICE_BOUNDARY_S
    note_indices, note_fractions = np.divmod(times_s * np.where(is_second_part, 4, 2), 1)
    arpeggios = np.array([[57, 60, 64, 60], [65, 69, 72, 77]])
    midi_notes = arpeggios[is_second_part.astype(int), note_indices.astype(int) % 4]
    phase = 2 * np.pi * 440 * 2 ** ((midi_notes - 69) / 12) * times_s
    partials = np.sin(2 * phase) / 2 + np.sin(3 * phase) / 3 + np.sin(phase / 4)
    tone = np.sin(phase) + is_second_part * partials
    attack, decay = np.minimum(50 * note_fractions, 1), (1 - note_fractions) ** 2
    return (0.15 * tone * attack * decay).astype(np.float32)


def sample_screening_tones(hex_seed: str) -> list[int]:
    """Return the frequency in Hz for each of 8 slots, or 0 for silence. 2 to 8 have a tone."""
    rng = np.random.default_rng(int(hex_seed, 16))
    middle_tones_hz = rng.permutation(MIDDLE_TONES_HZ) * (np.arange(6) < rng.integers(7))
    return rng.permutation([*EXTREME_TONES_HZ, *middle_tones_hz]).tolist()


def count_screening_tones(hex_seed: str) -> int:
    """Return the correct answer for the screening sound of `hex_seed`."""
    return sum(frequency_hz > 0 for frequency_hz in sample_screening_tones(hex_seed))


def synthesize_screening_wav(hex_seed: str) -> bytes:
    """Return the screening sound of `hex_seed` as a 16-bit mono WAV file.

    The length is constant and silent slots contain low-level noise, so that the transferred size
    does not reveal the number of tones.
    """
    times_s = np.arange(int(TONE_SLOT_S * SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ
    envelope = np.clip(np.minimum(times_s, 0.5 - times_s) / 0.05, 0, 1)
    samples = np.concatenate(
        [
            _TONE_AMPLITUDES.get(frequency_hz, _DEFAULT_TONE_AMPLITUDE)
            * envelope
            * np.sin(2 * np.pi * frequency_hz * times_s)
            for frequency_hz in sample_screening_tones(hex_seed)
        ]
    )
    samples += np.random.default_rng().uniform(-1e-4, 1e-4, len(samples))
    return encode_wav(samples, SAMPLE_RATE_HZ)
