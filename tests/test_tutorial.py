"""The commands of docs/tutorial.md, run as written on ten synthetic songs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

import musfa
from data_adapters.labels.writing import write_annotation
from data_adapters.synthetic.instruments import SAMPLE_RATE_HZ
from data_adapters.synthetic.songs import render_song

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial.md"
INTERPRETERS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}
ARTISTS = ["Ann", "Bob", "Cy", "Dee", "Eve", "Flo", "Gus", "Hal", "Ida", "Jo"]


@pytest.mark.cluster
def test_tutorial_commands_on_ten_songs_give_a_model_a_report_and_sections(tmp_path):
    (tmp_path / "songs").mkdir()
    for seed, artist in enumerate(ARTISTS):
        samples, annotation = render_song(seed)
        stem = tmp_path / f"songs/{artist} - Synthetic {artist}"
        soundfile.write(stem.with_suffix(".wav"), samples, SAMPLE_RATE_HZ)
        write_annotation(annotation, stem.with_suffix(".lab"))
    samples, _ = render_song(len(ARTISTS))
    soundfile.write(tmp_path / "new-song.wav", samples, SAMPLE_RATE_HZ)

    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for language, code in re.findall(
        r"^```(sh|python)\n(.*?)^```", TUTORIAL.read_text(), re.M | re.S
    ):
        command = [*INTERPRETERS[language], code]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)

    table = musfa.load_results("finetune", tmp_path / "runs").set_index("system")
    assert table.index.tolist() == ["baseline", "starting model", "finetune"]
    before, after = table.loc["starting model", "ACC"], table.loc["finetune", "ACC"]
    assert table.loc["finetune", "ACC diff"] == pytest.approx(after - before)
    page = (tmp_path / "runs/finetune/report.html").read_text()
    assert "finetune minus starting model" in page and page.count('class="matrix"') == 2
    sections = musfa.read_labels(tmp_path / "sections/new-song.lab").sections
    assert sections[-1].end_s == pytest.approx(len(samples) / SAMPLE_RATE_HZ, abs=0.1)
