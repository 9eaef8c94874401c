"""`init_from` with an S3 URI. It is here for this directory's moto server."""

import pytest

from data_adapters.errors import InputError
from orchestrator.config.starting_model import StartingModel
from tests.models.builders import SHIPPED_MODEL


def test_read_with_s3_uri_returns_content_or_names_missing_object(directory):
    file = directory / "model.safetensors"
    with pytest.raises(InputError, match=f"there is no file {file}"):
        StartingModel.read_file(file.uri)
    file.write(SHIPPED_MODEL.read_bytes())
    assert StartingModel.read_file(file.uri).content == SHIPPED_MODEL.read_bytes()
