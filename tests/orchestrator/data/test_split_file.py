"""splits.csv: what the planner writes, what it accepts, and the table's notes."""

import csv
import io
from collections import defaultdict
from dataclasses import replace

import pytest

from data_adapters.annotation import Annotation, Section
from data_adapters.corpora.registry import read_corpus
from data_adapters.errors import InputError
from data_adapters.splits.matching import assign_song_ids
from data_adapters.track import Track
from models.features.spec import SPECS
from orchestrator.common.storage import Location
from orchestrator.config.loading import load_experiment
from orchestrator.data.dataset import Dataset
from orchestrator.data.feature_cache import FeatureCache
from orchestrator.runs.planning import Planner

HEADER = "test_set,fold,corpus,song,role\n"
ANNOTATION = Annotation.from_sections([Section(0, 10, "verse"), Section(10, 20, "chorus")])
OWN_CORPORA = "corpora=[a, b, c]", "tests={a: 3, b: held_out}"
OWN_SYSTEMS = "systems={plain: {song_share: 0.5}, more: {extra: [c]}}", "only=[]"


def build_tracks(corpus, count):
    """Return songs of distinct titles. Song `n` of every corpus is by artist `n`."""
    return [
        Track(
            corpus, f"{index:03}", f"Artist {index}", f"Tune {corpus}{index}", None, (ANNOTATION,)
        )
        for index in range(count)
    ]


@pytest.fixture
def tracks():
    tracks = {"a": build_tracks("a", 30), "b": build_tracks("b", 6), "c": build_tracks("c", 9)}
    tracks["b"][0] = replace(tracks["b"][0], title="Tune a0 (Live)")  # a copy of a/000
    tracks["c"][8] = replace(tracks["c"][8], id="-dash, comma")
    return tracks


@pytest.fixture
def build_planner(tmp_path):
    """Return a function that gives a planner without recordings, and its config's systems."""

    def build_from_tracks(tracks, *overrides, name="billboard"):
        if name == "billboard" and "billboard" not in tracks:
            (config_file := tmp_path / "own.yaml").write_text("corpora: [a]")
            name, overrides = str(config_file), (*OWN_CORPORA, *OWN_SYSTEMS, *overrides)
        experiment, out = load_experiment(name, overrides), Location.parse(tmp_path)
        features, systems = experiment.config.features, experiment.build_systems()
        song_ids = assign_song_ids([track for part in tracks.values() for track in part])
        caches = {features: FeatureCache(out, SPECS["chroma"])}
        dataset = Dataset(tracks, song_ids, caches, {features: {}})
        return Planner(experiment.config, systems, dataset, out), systems

    return build_from_tracks


@pytest.fixture
def plan(build_planner, tmp_path):
    """Return a function that gives the runs by name, the text of splits.csv and the notes."""

    def plan_with_file(tracks, *overrides, text=None, **options):
        if text is not None:
            (path := tmp_path / "given.csv").write_bytes(text.encode())
            overrides = *overrides, f"splits={path}"
        planner, systems = build_planner(tracks, *overrides, **options)
        runs = {run.name: run for row in planner.plan_rows(systems) for run in row.runs}
        return runs, planner.render_split_file()["splits.csv"].decode(), " ".join(planner.notes)

    return plan_with_file


def read_roles(text):
    """Return the role of each `corpus/song`, by test set and fold."""
    roles = defaultdict(dict)
    for row in csv.DictReader(io.StringIO(text)):
        roles[row["test_set"], row["fold"]][f"{row['corpus']}/{row['song']}"] = row["role"]
    return roles


def get_ids(runs):
    return {name: run.id for name, run in runs.items()}


def test_split_file_written_lists_the_songs_of_every_fold(plan, tracks):
    runs, text, _ = plan(tracks, "folds=[1]")
    roles = read_roles(text)
    assert text.startswith(HEADER)
    assert list(roles) == [("a", "0"), ("a", "1"), ("a", "2"), ("b", "held_out")]
    run = runs["a / more / fold 1"]
    assert {key.replace("/'", "/"): role for key, role in roles["a", "1"].items()} == {
        song.key: role for role in ("test", "validation", "train") for song in getattr(run, role)
    }


def test_folds_with_artists_in_other_corpora_remove_and_count_their_songs(plan, tracks):
    runs, _, notes = plan(tracks)
    for fold in range(3):
        run = runs[f"a / more / fold {fold}"]
        used_ids = {song.key[2:] for song in run.train + run.validation}
        assert used_ids.isdisjoint(song.key[2:] for song in run.test)
    assert "a in 3 folds by artist; b held out." in notes
    assert "test song of a, removed from training and validation: b 5, c 9 (" in notes
    assert "Held-out songs with an artist in training or validation: b 6 of 6." in notes


@pytest.mark.parametrize(
    ("unknown_count", "expected"),
    [
        (30, "a in 3 folds by song, since no artist is known"),
        (4, "a in 3 folds by artist (by song for 4 of 30 songs without an artist)"),
    ],
)
def test_notes_with_unknown_artists_name_the_grouping(plan, tracks, unknown_count, expected):
    tracks["a"][:unknown_count] = [replace(t, artist="") for t in tracks["a"][:unknown_count]]
    assert expected in plan(tracks)[2]


def test_notes_with_copies_in_the_test_corpus_count_distinct_songs(plan, tracks):
    assert "include copies" not in plan(tracks)[2]
    tracks["a"][1] = replace(tracks["a"][0], id="001")
    assert "The 30 test songs of a include copies, and are 29 distinct songs." in plan(tracks)[2]


@pytest.mark.parametrize("overrides", [(), ("allow_leaks=true",), ("folds=[2]",)])
def test_split_file_read_back_gives_the_same_run_ids_and_file(plan, tracks, overrides):
    runs, text, _ = plan(tracks, *overrides)
    tracks["a"] = build_tracks("a", 40)  # songs that the file does not list are not used
    reused_runs, reused_text, notes = plan(tracks, *overrides, text=text)
    assert (get_ids(reused_runs), reused_text) == (get_ids(runs), text)
    assert "by artist" not in notes


def test_split_file_saved_by_a_spreadsheet_gives_the_same_run_ids(plan, tracks):
    runs, text, _ = plan(tracks)
    header, *rows = csv.reader(io.StringIO(text))
    lines = [";".join(header[::-1]).upper(), ";;;;"]
    for test_set, fold, corpus, song, role in reversed(rows):
        lines.append(f"{role.title()}; {song.lstrip('0') or 0};{corpus};{fold};{test_set}")
    assert get_ids(plan(tracks, text="\ufeff" + "\r\n".join(lines))[0]) == get_ids(runs)


def test_split_file_of_single_model_read_back_gives_the_same_run_id(
    build_planner, tracks, tmp_path
):
    planner, systems = build_planner(tracks)
    run = planner.plan_single_run(systems[1])
    (path := tmp_path / "model.csv").write_bytes(planner.render_split_file()["splits.csv"])
    assert list(read_roles(path.read_text())) == [("", "")]
    planner, systems = build_planner(tracks, f"splits={path}", "split_seed=5")
    assert planner.plan_single_run(systems[1]).id == run.id


def test_split_file_with_only_test_and_train_rows_selects_validation_and_reports_artists(
    plan, tracks
):
    rows = ["a,0,a,001,test", "a,0,b,001,train", *(f"a,0,a,{i:03},train" for i in range(10, 19))]
    runs, _, notes = plan(tracks, "tests={}", text=HEADER + "\n".join(rows))
    run = runs["a / more / fold 0"]
    assert (len(run.test), len(run.validation), len(run.train)) == (1, 1, 9 + 8)
    assert "KEPT in training and validation: b 1." in notes
    assert "removed from training and validation: c 1." in notes


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("a,0,a,999,train", "line 3: a has no usable song '999'"),
        ("a,0,z,001,train", "line 3: the corpus 'z' is not in corpora"),
        ("a,0,a,001,trian", "line 3: unknown role 'trian'. Did you mean 'train'"),
        ("a,0,a,001", "line 3: unknown role ''"),
        ("a,-1,a,001,train", "line 3: fold is '-1'"),
        ("a,,a,001,train", "line 3: test_set 'a' has rows with and without a fold"),
        ("a,0,a,000,train", "line 3: a/000 has the roles test and train"),
        ("a,0,b,000,train", "line 3: the train song b/000 is a copy of the test song a/000"),
        ("a,1,a,000,test", "line 3: a/000 is a test song of two folds"),
        ("a,1,a,001,train", "line 3: this fold of a has no test song"),
        ("aa,0,a,001,train", "line 3: this fold of aa has no test song"),
        ("a,0,b,001,test", "line 3: a test song of test_set 'a' is in the corpus 'b'"),
        ('a,0,a,"001,train', "Check the quotes"),
        ("a,0,a,001,train", "has no rows with the test_set b"),
    ],
)
def test_split_file_with_invalid_row_raises_error_with_line(plan, tracks, rows, expected):
    with pytest.raises(InputError, match=expected):
        plan(tracks, text=f"{HEADER}a,0,a,000,test\n{rows}\n")


def test_split_file_missing_or_without_header_raises_error(plan, tracks, tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        plan(tracks, f"splits={tmp_path}/absent.csv")
    with pytest.raises(InputError, match="no header with the columns test_set, fold"):
        plan(tracks, text="")


def assert_on_one_side(roles, groups):
    """Assert that each song of a group is tested, and never while another one is used."""
    for group in groups:
        tested = set()
        for fold, fold_roles in roles.items():
            found = {key: fold_roles[key] for key in group if key in fold_roles}
            tested |= {key for key in found if found[key] == "test"}
            assert "test" not in found.values() or set(found.values()) == {"test"}, (fold, found)
        assert tested == set(group)


def test_split_file_of_billboard_keeps_covers_and_spellings_on_one_side(plan, data_root):
    tracks = read_corpus("billboard", data_root).tracks
    roles = read_roles(plan({"billboard": tracks}, "only=[all]")[1])
    covers = ("0054", "0263"), ("0192", "0982"), ("0554", "0761")
    groups = [[f"billboard/{song}" for song in pair] for pair in covers]
    for name in ("Greg Kihn", "Everly Brothers", "Pointer Sisters", "Jimmy Ruffin", "Nash"):
        groups.append([track.key for track in tracks if name in track.artist])
    assert min(map(len, groups)) > 1
    assert_on_one_side(roles, groups)


def test_split_file_of_paper_grid_keeps_copies_and_artists_on_one_side(plan, data_root):
    names = "harmonix", "salami", "isophonics"
    tracks = {name: read_corpus(name, data_root).tracks for name in names}
    overrides = f"corpora=[{', '.join(names)}]", "only=[MuSFA-24s]"
    roles = read_roles(plan(tracks, *overrides, name="paper")[1])

    def find_keys(corpus, title):
        keys = [track.key for track in tracks[corpus] if track.title.lower().startswith(title)]
        assert keys
        return keys

    groups = [
        ["harmonix/0004_abc", "salami/1613", *find_keys("isophonics", "abc")],
        ["harmonix/0145_iwantyouback", *find_keys("isophonics", "i want you back")],
        ["harmonix/0489_shakeyourbody", *find_keys("isophonics", "shake your body")],
        ["harmonix/0398_goodtime", "harmonix/0698_goodtime"],
        ["harmonix/0032_boomboompow", "harmonix/0598_boomboompow"],
        ["harmonix/0635_daynnite", "harmonix/0637_daynniteremix"],
        ["harmonix/0574_badromanceappboyz", *find_keys("harmonix", "bad romance")],
    ]
    assert_on_one_side(roles, groups)
    credits = {track.key: track.artist.lower() for part in tracks.values() for track in part}
    for artist in ("jackson 5", "rihanna", "timbaland", "beastie boys", "hendrix", "bob marley"):
        for fold in "0123":
            found = {r for key, r in roles["harmonix", fold].items() if artist in credits[key]}
            assert found == {"test"} or "test" not in found, (artist, fold)
