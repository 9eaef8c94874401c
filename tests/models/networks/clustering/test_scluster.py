import numpy as np
import pytest

from models import metrics
from models.features.spec import SPECS
from models.inference.curves import predict_curves
from tests.models.builders import (
    PATTERNED_FORM,
    build_patterned_song,
    build_tiny_network,
    predict_sections,
)


@pytest.mark.parametrize("kind", SPECS)
def test_scluster_with_repeated_sections_labels_clusters_by_size(kind):
    song = build_patterned_song(kind, (*PATTERNED_FORM, "silence"))
    estimate = predict_sections(build_tiny_network("scluster", kind), song.features(), clusters=3)
    assert [section.label for section in estimate.sections] == [*PATTERNED_FORM, "silence"]
    assert metrics.score_estimate(song.annotations, estimate.annotation)["HR3F-trim"] == 1


def test_scluster_with_other_chunk_length_returns_same_curves():
    features = build_patterned_song().features()
    short, long = (
        predict_curves(build_tiny_network("scluster"), features, s).values for s in (5.0, 100.0)
    )
    np.testing.assert_allclose(short, long, rtol=1e-5)
