import numpy as np

from data_adapters.corpora.registry import read_corpus
from data_adapters.files.audio import load_audio
from data_adapters.splits.matching import assign_song_ids
from data_adapters.synthetic.demo import write_demo_corpora
from data_adapters.synthetic.instruments import SAMPLE_RATE_HZ
from data_adapters.synthetic.songs import render_song

EXPECTED_TRACK_COUNTS = {"harmonix": 4, "salami": 2, "rwc_pop": 2, "isophonics": 2, "hlsd": 9}


def test_write_demo_corpora_read_back_returns_rendered_songs(tmp_path):
    write_demo_corpora(tmp_path, song_count=4, seed=5)
    tracks = []
    for corpus_index, (name, count) in enumerate(EXPECTED_TRACK_COUNTS.items()):
        corpus = read_corpus(name, tmp_path)
        assert len(corpus.tracks) == count and not corpus.excluded
        assert len({track.artist for track in corpus.tracks}) > 1
        track = next(track for track in corpus.tracks if track.title.lower() == "synthetic song 1")
        samples, annotation = render_song((5, corpus_index, 1))
        assert np.allclose(load_audio(track.signal, SAMPLE_RATE_HZ), samples, atol=1e-4)
        if track.excerpt:
            assert track.annotations[0].sections[0] in annotation.sections
        else:
            assert track.annotations == (annotation,)
        tracks += corpus.tracks
    assert len(set(assign_song_ids(tracks).values())) == 13
