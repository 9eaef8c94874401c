import pytest

from data_adapters.errors import InputError
from data_adapters.labels.taxonomy import HOOKTHEORY_MAPPINGS, Taxonomy, normalize_mappings

LABELS_BY_CLASS = {
    "silence": ["Silence"],
    "verse": [
        "Pre-Chorus",
        "pre chorus",
        "pre_chorus",
        "prechorus2",
        "raps",
        "introverse",
        "build",
    ],
    "chorus": ["postchorus", "Refrain\r", "Main_Theme", "instchorus", "outro_refrain", "B, chorus"],
    "intro": ["fadein", "opening", "instintro", "INTRÓ", "Intro\u0301"],
    "bridge": ["Transition", "bridge A"],
    "outro": ["Fade-out", "coda", "ending"],
    "inst": ["solo", "breakdown", "gtr", "nothing"],
    None: ["A", "b'", "A\u2032\u2032", "C2", "ZZZZZ", "ab", "a'/b", "7", "Part 2", "New Point", ""],
}


@pytest.mark.parametrize("expected", LABELS_BY_CLASS)
def test_classify_labels_of_published_corpus_applies_paper_keywords(expected):
    labels = LABELS_BY_CLASS[expected]
    assert Taxonomy().classify_labels([*labels, "verse"], {})[:-1] == [expected] * len(labels)


def test_classify_labels_with_hooktheory_defaults_overrides_keywords():
    assert len(HOOKTHEORY_MAPPINGS) == 22
    assert Taxonomy().classify_labels(["intro-and-chorus"], HOOKTHEORY_MAPPINGS) == ["intro"]
    assert Taxonomy().classify_labels(["intro-and-chorus"], {}) == ["chorus"]


USER_LABELS_BY_CLASS = {
    "intro": ["Intro section", "Slow intro", "Introduction", "intro theme", "Fade in"],
    "verse": [
        "Verse section",
        "verseB",
        "Pre-Hook",
        "pre chorus 2",
        "Rap",
        "Verse (chorus chords)",
    ],
    "chorus": ["Hook", "HOOK 2", "Refrain", "post-chorus", "2nd Chorus", "instchorus"],
    "bridge": ["Middle 8", "middle eight", "Bridge section"],
    "inst": ["Solo section", "Guitar solo", "Instr.", "Breakdown"],
    "outro": ["Outro section", "End", "Fade-out", "Coda"],
    None: ["chrous", "Shout", "Trap", "Reverse", "Drop", "Section 2", "Trance", "A", "Strophe", ""],
}


@pytest.mark.parametrize("expected", USER_LABELS_BY_CLASS)
def test_classify_labels_of_user_matches_whole_synonyms(expected):
    labels = USER_LABELS_BY_CLASS[expected]
    assert Taxonomy().classify_labels([*labels, "verse"])[:-1] == [expected] * len(labels)


@pytest.mark.parametrize("defaults", [None, {}])
def test_classify_labels_with_own_classes_prefers_class_then_mapping_then_default(defaults):
    taxonomy = Taxonomy({"Lift": "pre-chorus"}, ["verse", "pre-chorus", "chorus", "drop"])
    expected = {
        "Pre-Chorus 2": "pre-chorus",
        "prechorus2": "pre-chorus",
        "Final DROP (half-time)": "drop",
        "lift B": "pre-chorus",
        "refrain": "chorus",
        "solo": None,
    }
    assert taxonomy.classify_labels(list(expected), defaults) == list(expected.values())


def test_classify_labels_with_mention_of_another_class_ignores_the_mention():
    expected = {
        "Transition to chorus": "bridge",
        "Solo over verse": "inst",
        "Verse - with the hook": "verse",
        "Part 1: Chorus": "chorus",
        "Lead into chorus": None,
        "non-chorus": None,
    }
    assert Taxonomy().classify_labels(list(expected)) == list(expected.values())


def test_classify_labels_with_numbered_mapping_leaves_other_numbers():
    taxonomy = Taxonomy({"verse 2": "bridge", "A": "intro"})
    assert taxonomy.classify_labels(["Verse 2", "Verse 1", "A", "B"]) == [
        "bridge",
        "verse",
        "intro",
        None,
    ]


def test_normalize_mappings_with_unknown_class_raises():
    with pytest.raises(InputError, match=r"'hook'.*'refrain'.*intro, verse"):
        normalize_mappings({"hook": "refrain"})
