import pytest

from data_adapters.annotation import Annotation, Section
from data_adapters.track import Track


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, content=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture(scope="session")
def make_track():
    def make_track(track_id, artist="", title="", corpus="mine", signal=None, rows=None, **fields):
        annotation = Annotation.from_sections(Section(*row) for row in rows or [(0, 10, "verse")])
        return Track(corpus, str(track_id), artist, title, signal, (annotation,), **fields)

    return make_track
