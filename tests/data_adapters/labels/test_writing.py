from itertools import accumulate, pairwise

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from data_adapters.annotation import CLASSES, Annotation, Section
from data_adapters.labels.reading import read_annotations
from data_adapters.labels.writing import write_annotation

FAST_SETTINGS = settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@st.composite
def draw_annotation(draw):
    """Draw a full, partial or boundary-only annotation."""
    durations_ms = draw(st.lists(st.integers(60, 200_000), min_size=1, max_size=12))
    boundaries_s = [
        ms / 1000 for ms in accumulate(durations_ms, initial=draw(st.sampled_from([0, 730])))
    ]
    if draw(st.integers(0, 3)) == 0:
        return Annotation.from_boundaries(boundaries_s)
    sections = [Section(*span, draw(st.sampled_from(CLASSES))) for span in pairwise(boundaries_s)]
    return Annotation.from_sections(
        [section for section in sections if draw(st.integers(0, 4))] or sections
    )


@FAST_SETTINGS
@given(draw_annotation(), st.sampled_from(["a.lab", "a.csv", "a.jams"]))
def test_write_annotation_in_each_format_round_trips(tmp_path, annotation, name):
    write_annotation(annotation, tmp_path / name)
    assert read_annotations(tmp_path / name) == (annotation,)


def test_write_annotation_as_jams_passes_jams_validation(tmp_path):
    import jams

    rows = [(0, 12.5, "intro"), (12.5, 83.5, "verse")]
    write_annotation(Annotation.from_sections(Section(*row) for row in rows), tmp_path / "a.jams")
    loaded = jams.load(str(tmp_path / "a.jams"), validate=True)
    assert [
        (observation.time, observation.time + observation.duration, observation.value)
        for observation in loaded.annotations[0].data
    ] == rows
