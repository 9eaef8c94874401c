import pytest

from data_adapters.errors import InputError
from data_adapters.files.text import read_text
from models.features.published import read_chroma_duration_s
from orchestrator.config.files import read_config_file
from orchestrator.data.split_file import SplitFile


def read_split_file(path):
    return SplitFile(str(path), None)


@pytest.mark.parametrize(
    "read", [read_text, read_chroma_duration_s, read_config_file, read_split_file]
)
@pytest.mark.parametrize(
    ("encoding", "line_number"), [("cp1252", 9001), ("utf-16", 1), ("utf-16-be", 1)]
)
def test_reader_with_other_encoding_raises_with_line(tmp_path, read, encoding, line_number):
    (path := tmp_path / "a.txt").write_text("# title\n" * 9000 + "name: Björk\n", encoding)
    with pytest.raises(InputError, match=rf"a\.txt, line {line_number}: not UTF-8 text\. Save"):
        read(path)


def test_read_config_file_with_byte_order_mark_keeps_accents(tmp_path):
    (path := tmp_path / "a.yaml").write_text("name: Björk\n", "utf-8-sig")
    assert read_config_file(path) == {"name": "Björk"}
