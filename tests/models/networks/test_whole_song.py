import copy
from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils._python_dispatch import TorchDispatchMode

from data_adapters.annotation import CLASSES, Annotation, Section
from models.decoding import Curves
from models.features.spec import SPECS
from models.inference.model import Model
from models.networks.whole_song import network as network_module
from models.networks.whole_song import repeats as repeats_module
from models.networks.whole_song.augmentation import rearrange_times
from models.networks.whole_song.encoders import undo_key_change
from models.networks.whole_song.repeats import ROW_FRAMES, find_repeats
from models.networks.whole_song.sequences import SequenceLayout, get_constant
from models.targets import build_targets
from tests.models.builders import (
    DEVICES,
    HOP_S,
    SECTION_FRAMES,
    SHIPPED_MODEL,
    build_seeded_network,
    synthesize_chroma,
)


@pytest.fixture
def batch_on_cpu(monkeypatch):
    """Make a CPU take as many sequences in a pass as a GPU does."""
    monkeypatch.setattr(network_module, "CPU_PASS_SEQUENCES", network_module.GPU_PASS_SEQUENCES)


class OperationCounter(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.counts[operation.overloadpacket.__name__] += not operation.is_view
        return operation(*args, **(kwargs or {}))


def create_network(kind="chroma", **options):
    return build_seeded_network("whole_song", kind, **{"width": 16, **options})


def create_deterministic_network(monkeypatch, member_indices, kind="chroma"):
    """Return a network in training mode, whose songs go to `member_indices` in turn."""
    # The channels also fix the random songs that follow, in which no two repeats are nearly tied.
    front_end = {"channels": (16, 48, 96), "augment": False}
    network = create_network(kind, dropout=0, noise=0, front_end=front_end)
    for member in network.members:
        for layer in member.modules():
            if isinstance(layer, torch.nn.LayerNorm):  # otherwise equal in all members
                torch.nn.init.normal_(layer.weight, 1, 0.1)
                torch.nn.init.normal_(layer.bias, 0, 0.1)
        torch.nn.init.constant_(member.head.bias, -1)  # near the threshold for a section
        member.comparisons.eval()  # no random threshold
    draws = iter(member_indices)
    monkeypatch.setattr(torch, "randint", lambda *args: next(draws))
    return network


def raise_key(chroma, first_frame):
    raised = chroma[first_frame:].unflatten(1, (2, 12)).roll(2, 2).flatten(1)
    return torch.cat([chroma[:first_frame], raised])


def synthesize_varied_songs():
    """Return float64 songs: with a key change, a pause, two search blocks, a silent end, tiny."""
    first, second, third, fourth = (synthesize_chroma(seed)[0].double() for seed in range(4))
    return [
        raise_key(first, 6 * SECTION_FRAMES),
        torch.cat([second[:300], 0 * second[:90], second[300:501]]),
        torch.cat([third, fourth, first[:650]]),
        torch.cat([fourth[:333], 0 * fourth[:70]]),
        first[:3],
    ]


def run_batch(network, songs):
    """Return each song's logits. The padding is NaN, and longer than any song needs."""
    lengths = torch.tensor([len(song) // network.stride for song in songs])
    frames = pad_sequence(songs, batch_first=True, padding_value=torch.nan)
    frames = F.pad(frames, (0, 0, 0, 2 * network.stride), value=torch.nan)
    mask = torch.arange(frames.shape[1] // network.stride) < lengths[:, None]
    device = next(network.parameters()).device
    outputs = network(frames.to(device), mask.to(device)).cpu()
    assert outputs.shape[:2] == mask.shape
    assert not outputs[~mask].any()
    return [logits[:length] for logits, length in zip(outputs, lengths, strict=True)]


def run_song(network, frames):
    mask = frames.new_ones(1, len(frames) // network.stride, dtype=torch.bool)
    return network(frames[None], mask)


def compute_gradients(network, outputs):
    network.zero_grad()
    sum(logits.square().sum() for logits in outputs).backward()
    parameters = network.named_parameters()
    return {name: weight.grad.cpu() for name, weight in parameters if weight.grad is not None}


def assert_gradients_close(actual, expected):
    assert actual.keys() == expected.keys()
    for name, gradient in expected.items():
        # The absolute term is for biases before a softmax, whose gradient is only rounding error.
        assert (actual[name] - gradient).norm() < 1e-3 * (gradient.norm() + 1), name


def create_layout(*lengths):
    return SequenceLayout(lengths, torch.tensor(lengths)[:, None])


def decode_values(values, **options):
    curves = Curves(values, 0.07, HOP_S, len(values) * HOP_S)
    return create_network(**options).decode(curves, [{"threshold": 0.3}])[0]


def build_song_targets(annotation, length):
    return build_targets([annotation], HOP_S * np.arange(length)[None])


@pytest.mark.parametrize("kind", SPECS)
def test_forward_with_padded_batch_on_cpu_equals_single_songs(kind):
    network = create_network(kind, tempos=(1, 1.1)).eval()
    songs = [torch.rand(length * network.stride, SPECS[kind].bins) for length in (90, 61)]
    expected = [run_song(network, song)[0] for song in songs]
    torch.testing.assert_close(run_batch(network, songs), expected)


@torch.inference_mode()
def test_forward_with_all_sequences_in_one_pass_equals_single_sequences(request):
    network, songs = Model.load(SHIPPED_MODEL).network.double(), synthesize_varied_songs()
    expected = [run_song(network, song)[0] for song in songs]
    request.getfixturevalue("batch_on_cpu")
    torch.testing.assert_close(run_batch(network, songs), expected, atol=1e-5, rtol=0)


@pytest.mark.usefixtures("batch_on_cpu")
@pytest.mark.parametrize("kind", SPECS)
def test_backward_with_stacked_members_equals_single_songs(kind, monkeypatch):
    network = create_deterministic_network(monkeypatch, 2 * [2, 0, 2], kind)
    shapes = [(length * network.stride, SPECS[kind].bins) for length in (150, 203, 177)]
    songs = [torch.rand(shape) for shape in shapes]
    expected = compute_gradients(network, [run_song(network, song) for song in songs])
    actual = compute_gradients(network, run_batch(network, songs))
    assert_gradients_close(actual, expected)
    assert {name.split(".")[1] for name in actual} == {"0", "2"}


@pytest.mark.usefixtures("batch_on_cpu")
def test_forward_in_training_draws_noise_for_each_song():
    chroma = synthesize_chroma()[0][:200]
    for options in ({"dropout": 0}, {"noise": 0}):
        network = create_network(members=1, sections=False, **options)
        first, second = run_batch(network, [chroma, chroma])
        assert (first - second).abs().mean() > 0.01


@pytest.mark.usefixtures("batch_on_cpu")
@pytest.mark.parametrize("training", [True, False])
def test_forward_with_more_songs_dispatches_no_more_operations(training):
    network, chroma = create_network().train(training), synthesize_chroma()[0]
    totals = []
    for song_count in (8, 8, 24):  # the first call fills caches
        songs = [chroma[: 200 - index] for index in range(song_count)]
        with OperationCounter() as counter:
            run_batch(network, songs)
        for name in ("randint", "_local_scalar_dense"):  # each song's member, drawn on the host
            counter.counts.pop(name, None)
        totals.append(counter.counts.total())
    assert totals[2] < 1.05 * totals[1] < 1500


def test_forward_in_training_on_cpu_is_independent_of_batch_split():
    network, songs = (
        create_network(),
        [synthesize_chroma(seed)[0][: 200 + seed] for seed in range(3)],
    )
    torch.manual_seed(1)
    expected = run_batch(network, songs)
    torch.manual_seed(1)
    actual = run_batch(network, songs[:1]) + run_batch(network, songs[1:])
    torch.testing.assert_close(actual, expected)


@pytest.mark.cuda
@torch.inference_mode()
def test_forward_on_cuda_equals_cpu():
    network, songs = Model.load(SHIPPED_MODEL).network.double(), synthesize_varied_songs()
    expected = run_batch(network, songs)
    torch.testing.assert_close(run_batch(network.cuda(), songs), expected, atol=1e-3, rtol=0)
    # In float32, rounding may swap two nearly equal matches, which changes the logits nearby.
    rounded = run_batch(network.float(), [song.float() for song in songs])
    assert (torch.cat(rounded) - torch.cat(expected)).abs().mean() < 2e-3


@pytest.mark.cuda
def test_backward_on_cuda_equals_cpu(monkeypatch):
    network = create_deterministic_network(monkeypatch, 2 * [2, 0, 2, 2, 0]).double()
    cuda_network, songs = copy.deepcopy(network).cuda(), synthesize_varied_songs()
    expected = compute_gradients(network, run_batch(network, songs))
    actual = compute_gradients(cuda_network, run_batch(cuda_network, songs))
    assert_gradients_close(actual, expected)


@pytest.mark.parametrize("device", DEVICES)
@torch.inference_mode()
def test_forward_with_short_clips_in_one_pass_equals_single_clips(device, batch_on_cpu):
    network, chroma = Model.load(SHIPPED_MODEL).network.double(), synthesize_chroma()[0].double()
    clips = [chroma[:length] for length in (768, 100, 90, 80, 61, 45, 1)]
    on_cpu = [run_batch(network, [clip])[0] for clip in clips]
    actual = run_batch(network.to(device), clips)
    on_device = [run_batch(network, [clip])[0] for clip in clips]
    torch.testing.assert_close(actual, on_device, atol=1e-5, rtol=0)
    torch.testing.assert_close(actual, on_cpu, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", SPECS)
def test_backward_after_inference_reaches_every_weight(kind):
    network = create_network(kind, members=1)
    torch.nn.init.zeros_(network.members[0].head.bias)  # so that it finds sections to compare
    frames = torch.rand(200 * network.stride, SPECS[kind].bins)
    get_constant.cache_clear()
    with torch.inference_mode():
        run_song(network.eval(), frames)
    outputs = run_song(network.train(), frames)
    terms = network.loss(outputs, build_song_targets(synthesize_chroma()[1], 200))
    sum(term.total for term in terms.values()).backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())
    assert all(weight.grad.any() for weight in network.parameters() if weight.dim() > 1)


def test_backward_with_one_song_trains_one_random_member():
    network, chroma, trained = create_network(), synthesize_chroma()[0][:200], set()
    for _ in range(12):
        gradients = compute_gradients(network, run_song(network, chroma))
        [member_index] = {name.split(".")[1] for name in gradients}
        trained.add(member_index)
    assert len(trained) == 3


def test_forward_in_inference_averages_members_at_their_tempos():
    network, chroma, outputs = create_network().eval(), synthesize_chroma()[0], []
    for member, tempo in zip(network.members, network.options.tempos, strict=True):
        single = create_network(members=1, tempos=(tempo,)).eval()
        single.members[0].load_state_dict(member.state_dict())
        outputs.append(run_song(single, chroma))
    torch.testing.assert_close(run_song(network, chroma), torch.stack(outputs).mean(0))


def test_curves_with_transposed_song_are_unchanged():
    network, chroma = create_network(tempos=(1,)).eval(), synthesize_chroma()[0]
    original, transposed = (run_song(network, song) for song in (chroma, raise_key(chroma, 0)))
    assert (network.curves(transposed) - network.curves(original)).abs().mean() < 1e-3


def test_loss_with_partial_labels_counts_only_labeled_frames():
    network, outputs = create_network(), torch.randn(1, 300, 24, requires_grad=True)

    def find_counted_times(annotation, name):
        term = network.loss(outputs, build_song_targets(annotation, 300))[name]
        [gradient] = torch.autograd.grad(term.total, outputs)
        assert gradient[0].any(1).sum() == term.count
        return HOP_S * gradient[0].any(1).nonzero()

    excerpt = Annotation.from_sections([Section(20, 30, "chorus")])
    for name in ("boundary", "function"):
        assert find_counted_times(excerpt, name).aminmax() == pytest.approx((20, 30), abs=0.31)
    boundaries = Annotation.from_boundaries([0, 25, 60])
    assert len(find_counted_times(boundaries, "function")) == 0
    assert len(find_counted_times(boundaries, "boundary")) == 300


@pytest.mark.parametrize(("frame_count", "lag"), [(800, 301), (6000, 703)])
def test_find_repeats_with_copied_passage_returns_exact_lag(frame_count, lag):
    torch.manual_seed(0)
    embedding, first = F.normalize(torch.randn(frame_count, 24)), frame_count // 3 // 4 * 4
    embedding[first + lag : first + lag + 120] = embedding[first : first + 120]
    repeats, row = find_repeats(embedding[None], create_layout(frame_count)), first // ROW_FRAMES
    assert repeats.frames[0, row, 4] == first + lag
    # The profile steps up where the repeat starts.
    assert (repeats.profiles[0, row, 4, :6] < 0).all()
    assert repeats.profiles[0, row, 4, 6:12] == pytest.approx(2, abs=1e-3)


def test_find_repeats_with_longer_range_finds_distant_repeat():
    torch.manual_seed(0)
    embedding, layout = F.normalize(torch.randn(1, 2400, 24), dim=2), create_layout(2400)
    embedding[0, 1500:1620] = embedding[0, 400:520]  # 204 s apart, in a song of 7:26
    assert 1500 not in find_repeats(embedding, layout).frames[0, 100]
    assert find_repeats(embedding, layout, 1200).frames[0, 100, 4] == 1500


def test_find_repeats_in_small_blocks_equals_one_block(monkeypatch):
    torch.manual_seed(0)
    embedding = F.normalize(torch.randn(1, 604, 24), dim=2)
    expected = find_repeats(embedding, create_layout(604))
    monkeypatch.setattr(repeats_module, "BLOCK_ROWS", 50)
    actual = find_repeats(embedding, create_layout(604))
    assert (actual.frames == expected.frames).float().mean() > 0.99
    assert (actual.summary - expected.summary).abs().mean() < 1e-3


def test_undo_key_change_in_batch_transposes_only_raised_song():
    chroma, first = synthesize_chroma()[0], 6 * SECTION_FRAMES
    songs = torch.stack([chroma, *2 * [raise_key(chroma, first)]]).unflatten(2, (2, 12))
    unchanged, restored, too_short = undo_key_change(songs, create_layout(768, 768, 92))
    assert torch.equal(unchanged, songs[0])
    assert torch.equal(too_short, songs[2])
    assert torch.equal(restored[first + 24 :], songs[0, first + 24 :])
    assert torch.equal(restored[: 5 * SECTION_FRAMES], songs[0, : 5 * SECTION_FRAMES])


def test_rearrange_times_with_seed_is_reproducible_and_joins_at_boundaries():
    chroma, annotation = synthesize_chroma()
    times_s, join_count = HOP_S * np.arange(len(chroma)), 0
    for seed in range(50):
        warped, repeated = (
            rearrange_times(times_s, annotation, HOP_S, np.random.default_rng(seed))
            for _ in range(2)
        )
        assert np.array_equal(warped, repeated)
        jumps = np.flatnonzero(np.abs(np.diff(warped)) > 2.5 * HOP_S)
        distances_s = build_targets([annotation], warped[None]).boundary_distance_s[0]
        assert (distances_s[np.r_[jumps, jumps + 1]] < 2.5 * HOP_S).all()
        join_count += len(jumps)
    assert join_count > 10


@pytest.mark.parametrize(("joint", "expected_frame"), [(True, 120), (False, 145)])
def test_decode_with_weak_peak_at_label_change_selects_it_only_jointly(joint, expected_frame):
    values = np.zeros((240, 8), np.float32)
    values[:120, 1 + CLASSES.index("verse")] = values[120:, 1 + CLASSES.index("chorus")] = 1
    values[120, 0], values[145, 0] = 0.2, 0.7
    inner_s = decode_values(values, joint_decoding=joint).annotation.boundaries_s[1:-1]
    assert inner_s == pytest.approx([0.07 + expected_frame * HOP_S])


@pytest.mark.parametrize(
    ("silent_frames", "enabled", "labels"),
    [(2, True, ["silence", "verse"]), (2, False, ["verse"]), (0, True, ["verse"])],
)
def test_decode_with_opening_silence_adds_section_if_enabled(silent_frames, enabled, labels):
    values = np.zeros((100, 8), np.float32)
    values[silent_frames:, 1 + CLASSES.index("verse")] = 1
    values[:silent_frames, 1 + CLASSES.index("silence")] = 1
    estimate = decode_values(values, opening_silence=enabled)
    assert [section.label for section in estimate.sections] == labels


@pytest.mark.parametrize("options", [{"width": 30}, {"stacks": 0}, {"tempos": []}, {"dropout": 1}])
def test_options_out_of_range_raise_value_error(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        create_network(**options)
