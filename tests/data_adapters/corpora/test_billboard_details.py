"""Billboard's phrases, bars, chords, letters and voice, from a synthetic label file."""

from data_adapters.annotation import NO_CHORD
from data_adapters.corpora.billboard_details import read_details

TEXT = """# title: Synthetic
# tonic: Bb

0.0\tsilence
1.0\tA, intro, | Bb:maj | F:7 | x2
9.0\tB, verse, | (2/4) Eb:maj . C:min N |, (voice
# tonic: C

13.0\t| C:maj |
15.0\t| B:dim |, voice)
17.0\tA', solo, | Cb:maj |, (guitar)
19.0\tC, chorus, | G:maj |, (voice)
21.0\tZ
22.0\tend
"""


def test_read_details_gives_each_phrase_bar_and_chord(tmp_path):
    (path := tmp_path / "salami_chords.txt").write_text(TEXT)
    phrases, bar_starts_s, chords = read_details(path)
    assert phrases == (
        *((0, "", False), (1, "A", False), (9, "B", True), (13, "B", True), (15, "B", True)),
        *((17, "A", False), (19, "C", True), (21, "", False), (22, "", False)),
    )
    assert bar_starts_s == (1, 3, 5, 7, 9, 13, 15, 17, 19)
    assert chords == (
        *((0, NO_CHORD), (1, 0), (3, 7), (5, 0), (7, 7), (9, 5), (11, 2), (12, NO_CHORD)),
        *((13, 0), (15, 11), (17, 11), (19, 7), (21, NO_CHORD), (22, NO_CHORD)),
    )
