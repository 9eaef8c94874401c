from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from data_adapters.annotation import Span
from data_adapters.splits.excerpts import pad_span, sample_excerpts, sample_padded_span

FAST_SETTINGS = settings(derandomize=True, deadline=None, max_examples=60)


def test_pad_span_with_paper_example_returns_published_span():
    assert pad_span(Span(35, 58), 200, 9, 10, 30) == (26, 68)
    assert pad_span(Span(35, 58), 60, 9, 10, 30) == (26, 60)


def test_pad_span_below_minimum_duration_extends_within_recording():
    assert pad_span(Span(50, 54), 200, 8, 8, 30) == (37, 67)
    assert pad_span(Span(0, 4), 200, 8, 8, 30) == (0, 30)
    assert pad_span(Span(196, 200), 200, 8, 8, 30) == (170, 200)
    assert pad_span(Span(5, 9), 20, 8, 8, 30) == (0, 20)


@FAST_SETTINGS
@given(st.floats(0, 100), st.floats(1, 60), st.floats(0, 100), st.integers(0, 99))
def test_sample_padded_span_with_any_section_contains_section_and_padding(
    before_s, duration_s, after_s, seed
):
    section, song_duration_s = (
        Span(before_s, before_s + duration_s),
        before_s + duration_s + after_s,
    )
    start_s, end_s = sample_padded_span(
        section, song_duration_s, (8, 12), 30, np.random.default_rng(seed)
    )
    assert 0 <= start_s <= max(0, section.start_s - 8) + 1e-9
    assert min(song_duration_s, section.end_s + 8) - 1e-9 <= end_s <= song_duration_s
    assert min(30, song_duration_s) - 1e-9 <= end_s - start_s <= max(30, duration_s + 24) + 1e-9


def test_sample_excerpts_with_seed_returns_reproducible_non_silent_sections(make_track):
    rows = [
        (10 * index, 10 * index + 10, "verse" if index % 3 else "silence") for index in range(12)
    ]
    track = make_track("a", rows=rows)
    selections = [sample_excerpts(track, 2, seed) for seed in range(9)]
    retitled = sample_excerpts(replace(track, title="x"), 2, 0)
    assert [excerpt.id for excerpt in selections[0]] == [excerpt.id for excerpt in retitled]
    assert len({tuple(pair) for pair in selections}) > 4
    all_excerpts = sample_excerpts(track, 99, 0)
    assert len({excerpt.id for excerpt in all_excerpts}) == 8
    assert [excerpt.annotations[0].sections for excerpt in all_excerpts] == [
        (row,) for row in rows if row[2] == "verse"
    ]
    assert all(excerpt.excerpt for excerpt in all_excerpts)
