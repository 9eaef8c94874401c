"""Table 2 of the MuSFA paper, and whether a row is comparable with it."""

from dataclasses import asdict, replace

from data_adapters.annotation import CLASSES
from data_adapters.corpora.registry import CORPORA
from models.networks.registry import get_network_class
from models.training.config import TrainingConfig
from models.training.sampler import Padding
from orchestrator.config.identity import serialize_non_defaults
from orchestrator.config.schema import GridConfig, RunConfig, Validation
from orchestrator.runs.planning import DEFAULT_FOLD_COUNT, RowPlan

PAPER_CORPORA = ("harmonix", "salami", "rwc_pop", "isophonics")
PAPER_TESTS = dict.fromkeys(PAPER_CORPORA, "held_out") | {"harmonix": 4}
# Any other config key is a departure unless it has its default, so a new key cannot be overlooked.
KEYS_WITHOUT_EFFECT = {
    *("name", "synthetic", "systems", "only", "axes", "seed", "seeds", "baseline", "outputs"),
    *("resources", "sweep"),
}
KEYS_WITH_OWN_CHECK = {
    *("corpora", "tests", "folds", "split_seed", "validation", "allow_leaks", "score_on"),
    *("features", "chunk_s", "network", "training", "song_share", "extra", "excerpts"),
    *("classes", "init_from"),
}
PAPER_METRICS = ("HR.5F", "ACC", "CHR.5F", "CF1")
TABLE_2 = {
    ("harmonix", "DSF + Scluster"): (0.497, None, 0.326, 0.611),
    ("harmonix", "CNN-Chorus"): (None, None, 0.371, 0.692),
    ("harmonix", "MuSFA-24s"): (0.570, 0.701, 0.501, 0.815),
    ("harmonix", "MuSFA-24s (HLSD)"): (0.595, 0.714, 0.512, 0.820),
    ("harmonix", "MuSFA-36s"): (0.558, 0.723, 0.476, 0.831),
    ("harmonix", "MuSFA-36s (HLSD)"): (0.582, 0.731, 0.495, 0.835),
    ("salami", "MuSFA-24s"): (0.490, 0.544, 0.357, 0.811),
    ("salami", "MuSFA-24s (HLSD)"): (0.532, 0.551, 0.399, 0.820),
    ("rwc_pop", "MuSFA-24s"): (0.623, 0.675, 0.465, 0.847),
    ("rwc_pop", "MuSFA-24s (HLSD)"): (0.643, 0.677, 0.496, 0.850),
    ("isophonics", "MuSFA-24s"): (0.590, 0.550, 0.401, 0.733),
    ("isophonics", "MuSFA-24s (HLSD)"): (0.598, 0.559, 0.411, 0.741),
}


def get_quoted_scores(row_plan: RowPlan) -> dict[str, float]:
    """Return the paper's scores for `row_plan`, by metric; none for synthetic data."""
    if row_plan.runs[0].synthetic:
        return {}
    scores = TABLE_2.get((row_plan.corpus, row_plan.system.name), ())
    return {
        name: score for name, score in zip(PAPER_METRICS, scores, strict=False) if score is not None
    }


def list_departures(
    config: GridConfig, row_plan: RowPlan, song_counts: dict[str, int]
) -> list[str]:
    """Return how the setup of `row_plan` differs from the paper's.

    `song_counts` is the number of usable songs, by corpus.
    """
    run = row_plan.system.run
    if run.network_name != "spectnt":
        return ["the paper quotes it from other splits"]
    required_corpora = PAPER_CORPORA + (("hlsd",) if "HLSD" in row_plan.system.name else ())
    paper_split = PAPER_TESTS[row_plan.corpus]
    is_held_out = paper_split == "held_out"
    training_corpora = {*required_corpora} - ({row_plan.corpus} if is_held_out else set())
    options = asdict(get_network_class("spectnt").Options())
    departures = {
        "other songs": any(
            song_counts.get(name) != CORPORA[name].paper_song_count for name in required_corpora
        )
        or run.song_share * run.excerpts.share < 1,
        "other training corpora": any(
            {song.key.partition("/")[0] for song in fold_run.train} != training_corpora
            for fold_run in row_plan.runs
        ),
        "another split": config.tests.get(row_plan.corpus, DEFAULT_FOLD_COUNT) != paper_split
        or config.split_seed,
        "only some folds": not is_held_out and 0 < len({*config.folds}) < DEFAULT_FOLD_COUNT,
        "other validation songs": config.validation != Validation(),
        "a sweep selected other settings in some folds": any(
            fold_run.config.model_copy(update={"seed": run.seed}) != run
            for fold_run in row_plan.runs
        ),
        "validation songs are scored": config.score_on != "test",
        "other classes": run.classes != CLASSES,
        "pretrained weights": run.init_from,
        "other features": row_plan.runs[0].spec.kind != "stft",
        "another network size": run.network_options != options,
        "another chunk length": f"-{run.chunk_s:g}s" not in row_plan.system.name,
        "other padding": not asdict(Padding()).items() <= asdict(run.excerpts).items(),
        "another training budget": replace(run.training, compile="auto") != TrainingConfig(),
        "copies of test songs were removed": row_plan.leak_count and not config.allow_leaks,
        "songs with a test song's artist or title were removed": row_plan.related_count
        and not (config.allow_leaks or config.splits),
    }
    grid_keys = _list_changed_keys(config) - RunConfig.model_fields.keys()
    other_keys = (grid_keys | _list_changed_keys(run)) - KEYS_WITHOUT_EFFECT - KEYS_WITH_OWN_CHECK
    return [
        *(reason for reason, applies in departures.items() if applies),
        *(f"{key} is set" for key in sorted(other_keys)),
    ]


def _list_changed_keys(config: RunConfig) -> set[str]:
    return {key.partition(".")[0] for key in serialize_non_defaults(config)}
