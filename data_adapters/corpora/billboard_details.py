"""The phrases, bars, chords, section letters and lead voice in Billboard's label files."""

import re
from pathlib import Path

from data_adapters.annotation import NO_CHORD, Details
from data_adapters.files.text import read_text
from data_adapters.labels.times import require_time

PITCH_CLASSES = dict(zip("CDEFGAB", (0, 2, 4, 5, 7, 9, 11), strict=True))
_NOTE = re.compile(r"([A-G])([#b]*)")
_TONIC = re.compile(r"# tonic: *(\S+)")
_LETTER = re.compile(r"([A-Y])'*(,|$)")  # Z marks a passage that is not music
_REPEAT_COUNT = re.compile(r"\| *x(\d\d?)\b")
_VOICE = re.compile(r"(\()?(?:voice|vocal)\w*(\))?")


def read_details(path: Path) -> Details:
    """Parse a salami_chords.txt, in which each line is a phrase: `8.7<TAB>A, intro, | C | G |`.

    Only phrases have times. Their bars, and the chords of a bar, are taken to be equally long.
    """
    lines, tonic = [], 0
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if match := _TONIC.match(line):
            tonic = _parse_pitch_class(match[1]) or 0
        elif line.strip() and not line.startswith("#"):
            time_text, _, content = line.partition("\t")
            lines.append((require_time(path, line_number, time_text), content.strip(), tonic))
    lines.sort(key=lambda line: line[0])

    phrases, bar_starts_s, chords = [], [], []
    letter, is_voice_open = "", False
    for (start_s, content, tonic), (end_s, _, _) in zip(lines, lines[1:] + lines[-1:], strict=True):
        if match := _LETTER.match(content):
            letter = match[1]
        elif content.startswith(("silence", "end", "Z")):
            letter = ""
        # The voice leads from the phrase with "(voice" to the one with "voice)".
        voice_tags = _VOICE.findall(content)
        phrases.append((start_s, letter, is_voice_open or bool(voice_tags)))
        for opening, closing in voice_tags:
            is_voice_open = not closing and (is_voice_open or bool(opening))

        bars = content.split("|")[1:-1]
        if match := _REPEAT_COUNT.search(content):
            bars *= int(match[1])
        if not bars:
            chords.append((start_s, NO_CHORD))
        for index, bar in enumerate(bars):
            bar_s = (end_s - start_s) / len(bars)
            bar_starts_s.append(start_s + index * bar_s)
            chords += _parse_bar(bar, bar_starts_s[-1], bar_s, tonic)
    return Details(tuple(phrases), tuple(bar_starts_s), tuple(chords))


def _parse_bar(bar: str, start_s: float, duration_s: float, tonic: int) -> list[tuple[float, int]]:
    """Return the start and the root of each chord in a bar such as `(3/4) C:maj . G:7`."""
    symbols = [symbol for symbol in bar.split() if not symbol.startswith("(")]
    chords = []
    for index, symbol in enumerate(symbols):
        if symbol != ".":  # a dot continues the previous chord
            root = _parse_pitch_class(symbol)
            degree = NO_CHORD if root is None else (root - tonic) % 12
            chords.append((start_s + index * duration_s / len(symbols), degree))
    return chords


def _parse_pitch_class(symbol: str) -> int | None:
    if not (match := _NOTE.match(symbol)):
        return None
    return PITCH_CLASSES[match[1]] + match[2].count("#") - match[2].count("b")
