"""A self-contained HTML page that plays the sections of a recording."""

from base64 import b64encode
from pathlib import Path

import jinja2

from data_adapters.files import audio
from data_adapters.files.encoding import encode_mp3
from models.features.extract import FEATURE_READERS
from models.inference.analysis import Analysis, format_time
from orchestrator.analyzer.colors import assign_colors

RATE_HZ = 32_000
BIT_RATE = 64_000


def render_html(analysis: Analysis, path: Path) -> bytes:
    """Render `analysis` as UTF-8 HTML, embedding `path` as a mono MP3 if it is a recording."""
    template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    mp3 = b"" if path.suffix.lower() in FEATURE_READERS else _transcode_to_mp3(path)
    labels = [*analysis.curves.classes, *(section.label for section in analysis.sections)]
    page = jinja2.Template(template, autoescape=True).render(
        analysis=analysis,
        colors=assign_colors(labels),
        format_time=format_time,
        mp3=b64encode(mp3).decode(),
    )
    return page.encode()


def _transcode_to_mp3(path: Path) -> bytes:
    samples = audio.load_audio(path, RATE_HZ)
    samples /= max(1.0, samples.max(), -samples.min())  # prevents clipping
    return encode_mp3(samples, RATE_HZ, BIT_RATE)
