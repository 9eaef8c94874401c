import json

from data_adapters.splits.seen_songs import build_song_record, match_song_records
from data_adapters.splits.signatures import compute_signature
from tests.data_adapters.splits.test_matching import sample_frames


def test_match_song_records_after_json_round_trip_matches_key_id_name_and_content(make_track):
    trained = [
        make_track("key"),
        make_track(1, published_ids=("rwc:P001",)),
        make_track(2, "Ann", "Tune"),
        make_track(3),
    ]
    records = [
        build_song_record(track, compute_signature(sample_frames(seed), 0.2))
        for seed, track in enumerate(trained)
    ]
    assert len(text := json.dumps(records)) < 1000 * len(trained)
    seen = [
        make_track("key"),
        make_track("id", published_ids=("rwc:P001",)),
        make_track("name", "ANN feat. Bob", "Tune (Remix)"),
        make_track("content"),
    ]
    unseen = [make_track("key", corpus="other"), make_track(4, "Ann", "Other"), make_track(5)]
    signatures = {
        "mine/content": compute_signature(sample_frames(3)[51:], 0.2),
        "mine/5": compute_signature(sample_frames(5), 0.2),
    }
    assert match_song_records(json.loads(text), unseen + seen, signatures) == seen
