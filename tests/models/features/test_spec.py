import json

import pytest

from models.features.spec import SPECS, FeatureSpec, combine_specs

EMBEDDINGS = FeatureSpec("embeddings", 25.0, 1, 1, 1024, source="muq")
ENCODER = FeatureSpec("hf", 16000, 480000, 320, 768, source="a/b", revision="1f", layers=(2, 4))


@pytest.mark.parametrize(
    ("members", "expected_hop_s"),
    [
        ([ENCODER, SPECS["stft"], SPECS["chroma"]], 8192 / 44100),
        ([ENCODER, SPECS["stft"], SPECS["mel"]], 0.032),
        ([EMBEDDINGS, ENCODER], 0.04),
    ],
)
def test_combine_specs_with_several_rates_prefers_chroma_then_spectra(members, expected_hop_s):
    spec = combine_specs(members)
    assert spec.hop_s == expected_hop_s
    assert [part.spec.hop_s for part in spec.parts] == pytest.approx(
        [expected_hop_s] * len(members), rel=1e-3
    )


def test_parts_of_list_give_consecutive_columns_and_unchanged_chroma():
    spec = combine_specs([EMBEDDINGS, SPECS["chroma"], ENCODER])
    assert [part.columns for part in spec.parts] == [
        slice(0, 1024),
        slice(1024, 1048),
        slice(1048, 1816),
    ]
    assert spec.bins == 1816
    assert spec.parts[1].spec == SPECS["chroma"]
    assert [part.spec.is_embedding for part in spec.parts] == [True, False, True]
    assert spec.name == "embeddings/muq + chroma + hf/a/b:2+4"


def test_combine_specs_with_one_member_returns_it():
    assert combine_specs([SPECS["mel"]]).parts == ((SPECS["mel"], slice(0, 80)),)


def test_from_dict_after_json_round_trip_returns_equal_spec():
    spec = combine_specs([SPECS["chroma"], ENCODER, EMBEDDINGS])
    assert FeatureSpec.from_dict(json.loads(json.dumps(spec.to_dict()))) == spec


def test_to_dict_of_chroma_has_only_keys_of_format_version_1():
    assert SPECS["chroma"].to_dict() == {
        "kind": "chroma",
        "rate_hz": 44100,
        "window_samples": 16384,
        "hop_samples": 8192,
        "bins": 24,
        "low_hz": 0.0,
        "high_hz": None,
    }
