"""torch.compile(backend="tarry") beside eager PyTorch."""

import copy
import gc
import os
import subprocess
import sys
import warnings
import weakref

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils import _pytree
from torch.utils.checkpoint import checkpoint

import tarry


def compiled(function, **keywords):
    return torch.compile(function, backend="tarry", **{"fullgraph": True, "options": {"fallback": False}, **keywords})


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def check(function, ours, *inputs, **tolerance):
    """Compares the results, their strides and their gradients."""
    found, expected = (_pytree.tree_leaves(each(*inputs)) for each in (ours, function))
    assert_close(found, expected, **tolerance)
    assert [x.stride() for x in found if torch.is_tensor(x) and x.numel() > 1 and 1 not in x.shape] == [
        x.stride() for x in expected if torch.is_tensor(x) and x.numel() > 1 and 1 not in x.shape
    ]
    if leaves := [x for x in inputs if torch.is_tensor(x) and x.requires_grad]:
        seed = torch.randn_like(expected[0])
        assert_close(*(torch.autograd.grad(y[0], leaves, seed) for y in (found, expected)), **tolerance)


@pytest.fixture
def llvm():
    if not tarry.is_available("llvm"):
        pytest.skip("the llvm backend is not available")
    old = tarry.get_backend()
    tarry.set_backend("llvm")
    yield
    tarry.set_backend(old)


def test_training_follows_pytorch_with_its_buffers():
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16, 3)
    )
    twin = copy.deepcopy(model)
    x, labels = torch.randn(5, 2, 6, 6).to(memory_format=torch.channels_last), torch.randint(3, (5,))
    for each, forward in ((model, compiled(model)), (twin, twin)):
        optimizer = torch.optim.SGD(each.parameters(), lr=0.1, momentum=0.9)
        for _ in range(3):
            optimizer.zero_grad()
            F.cross_entropy(forward(x), labels).backward()
            optimizer.step()
    assert_close(model.state_dict(), twin.state_dict())


def test_one_trace_serves_every_size():
    def function(x, w, count):
        batch, length, _ = x.shape
        y = F.conv1d(x.transpose(1, 2), w, stride=2).transpose(1, 2).reshape(-1, 4)
        return y.view(batch, -1)[:, :count].softmax(-1) / length + count, batch * length

    ours, plans = compiled(function, dynamic=True), []
    for batch, length, count in ((6, 11, 7), (7, 12, 5), (9, 17, 8)):
        check(function, ours, leaf(batch, length, 3), leaf(4, 3, 2), count)
        plans.append(tarry.stats()["plans_built"])
    assert plans[1] == plans[2]


def test_numbers_may_change_and_be_negative():
    def function(x, shift, scale):
        return F.leaky_relu(x * scale + shift)

    ours = compiled(function, dynamic=True)
    for shift, scale in ((3, 0.5), (-4, 2.5), (2**40, -1.0), (5, 0.5)):
        check(function, ours, torch.randn(3), shift, scale)


def test_inputs_of_any_strides():
    def function(*xs):
        return [x * 2 for x in xs]

    base = torch.randn(6, 8)
    inputs = base.T, base[1:, 2::2], base[0].expand(3, 8), base.unfold(1, 3, 2), base[:0], base[2, 3], base > 0
    check(function, compiled(function), *inputs)


def test_results_alias_what_they_should_and_nothing_else():
    def function(x):
        y = x + 1
        x.mul_(2)
        return x[1:], y, y.T, x.clone(), x + 1, x + 1

    x = torch.ones(3, 2)
    part, y, transposed, clone, first, second = compiled(function)(x)
    for each in (part, y, first):
        each.zero_()
    assert x.tolist() == [[2, 2], [0, 0], [0, 0]] and not transposed.any() and clone.eq(2).all() and second.eq(3).all()


def test_nothing_is_copied_on_the_way_in_or_out():
    x, w = torch.randn(512, 512), torch.randn(512, 512).T
    ours = compiled(lambda x, w: x * w)
    ours(x, w)
    gc.collect()
    tarry.reset_peak()
    before = tarry.stats()["bytes_live"]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        y = ours(x, w)
    assert y.nbytes <= tarry.stats()["bytes_peak"] - before < 1.2 * y.nbytes
    assert not {event.name for event in profile.events()} & {"aten::copy_", "aten::clone", "aten::mul"}
    del y
    assert tarry.stats()["bytes_live"] == before


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_cache_is_written_in_place(dynamic):
    def function(cache, position, x):
        return cache.index_copy_(1, position, x).sum(1)

    ours, cache, twin = compiled(function, dynamic=dynamic), torch.zeros(3, 4096, 8), torch.zeros(3, 4096, 8)
    for position in torch.tensor([[5], [9], [5]]):
        x = torch.randn(3, 1, 8)
        tarry.reset_peak()
        before = tarry.stats()["bytes_live"]
        assert_close(ours(cache, position, x), function(twin, position, x))
        assert tarry.stats()["bytes_peak"] - before < cache.nbytes / 2
    with pytest.raises(IndexError):
        ours(cache, torch.tensor([4096]), x)
    assert torch.equal(cache, twin)


def swap_and_transpose(a, b):
    old = a.clone()
    a.copy_(b.T)
    b.copy_(old)
    return old, a


def write_one_and_read_the_other(a, b):
    a.add_(b.flip(0))


@pytest.mark.parametrize("function", [swap_and_transpose, write_one_and_read_the_other])
def test_writes_to_inputs_of_any_strides(function):
    ours = compiled(function)
    for parts in (
        lambda x, y: (x[:4], y[4:]),
        lambda x, y: (x[:4].T, y[::2]),
        lambda x, y: (x[:4], x[4:]),
        lambda x, y: (x[::2], y[4:].T),
    ):
        bases = torch.randn(8, 4), torch.randn(8, 4)
        twins = copy.deepcopy(bases)
        assert_close((ours(*parts(*bases)), bases), (function(*parts(*twins)), twins))


def test_gradients_see_a_buffer_as_it_was():
    def function(x, buffer):
        y = (x * (buffer[1:] * 2)).sin()
        buffer.add_(1)
        return y

    x = leaf(4)
    assert_close(*(torch.autograd.grad(f(x, torch.ones(5)).sum(), x) for f in (compiled(function), function)))


def with_lacking_ops(x):
    y = torch.linalg.cholesky(x @ x.T + torch.eye(3)).tanh()
    return torch.fft.rfft(y).abs() + 1


def test_what_tarry_lacks_runs_in_pytorch_with_one_warning():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ours = torch.compile(with_lacking_ops, backend="tarry")
        for _ in range(2):
            check(with_lacking_ops, ours, leaf(3, 4))
    (message,) = (str(each.message) for each in caught if "Tarry" in str(each.message))
    assert all(op in message for op in ("linalg_cholesky_ex", "_fft_r2c", "linalg_solve_triangular", "complex64"))
    assert "tanh" not in message


def test_without_fallback_the_list_is_the_error():
    with pytest.raises(RuntimeError, match=r"lacks these ops.*_fft_r2c.*linalg_cholesky_ex"):
        compiled(with_lacking_ops)(torch.randn(3, 4))
    with pytest.raises(RuntimeError, match="but not fallbak"):
        compiled(torch.sin, options={"fallbak": False})(torch.ones(1))


def test_a_bad_index_is_an_error():
    with pytest.raises(IndexError, match="7"):
        compiled(F.embedding)(torch.tensor([7]), torch.ones(3, 2))


def test_sizes_and_branches_that_depend_on_data():
    def function(x):
        chosen = x[x > 0].exp()
        total = torch.cond(chosen.sum() > 5, torch.sin, torch.cos, (x,))
        return total * x.argmax().item(), chosen * 2

    ours = compiled(function)
    for x in (torch.randn(9), torch.randn(9).abs(), -torch.ones(9)):
        check(function, ours, x)


def test_attention_with_a_trained_mask_and_grouped_heads():
    def function(query, key, bias):
        return F.scaled_dot_product_attention(query.transpose(1, 2), key, key.flip(-1), bias, enable_gqa=True)

    check(function, compiled(function), leaf(2, 5, 4, 8), leaf(2, 2, 7, 8), leaf(4, 5, 7))


def test_attention_with_dropout_saves_no_scores_and_draws_the_same_backwards():
    query, value = leaf(1, 2, 64, 4), leaf(1, 2, 64, 4)
    ours, saved = compiled(lambda q, v: F.scaled_dot_product_attention(q, q, v, dropout_p=0.5)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.numel()) or x, lambda x: x):
        earlier, y = ours(query, value), ours(query, value)
    seed = torch.randn_like(y)
    # It is linear in the value, so this holds just if both passes drop the same weights.
    assert_close((torch.autograd.grad(y, value, seed)[0] * value).sum(), (y * seed).sum(), rtol=1e-4, atol=1e-4)
    assert max(saved) == query.numel() and not torch.equal(y, earlier)


def test_dropout_follows_pytorchs_seed_even_in_a_checkpoint():
    ours, x = compiled(lambda x: checkpoint(lambda y: F.dropout(y.exp(), 0.25), x, use_reentrant=False)), leaf(4000)
    results = []
    for seed in (1, 2, 1):
        torch.default_generator.manual_seed(seed)
        results.append(ours(x))
    assert torch.equal(results[0], results[2]) and not torch.equal(results[0], results[1])
    assert 0.22 < results[0].eq(0).float().mean() < 0.28
    assert_close(torch.autograd.grad(results[0].sum(), x)[0], results[0])


@pytest.mark.parametrize("dynamic", [False, True])
def test_linear_layers_of_every_form(dynamic):
    def function(x, weight, frozen, bias):
        y = F.linear(x.transpose(0, 1), weight, bias) + F.linear(x.detach().transpose(0, 1), weight)
        y = y + F.linear(x[0], frozen, bias=bias)[:, None] + F.linear(x[0, 0], weight, bias)
        return y.relu_() + F.linear(x, weight[0]).sum() + F.linear(x[0], weight, bias[:1]).sum()

    check(function, compiled(function, dynamic=dynamic), leaf(2, 3, 4), leaf(5, 4), torch.randn(5, 4), leaf(5))


def test_forward_mode_through_a_linear_layer():
    def function(x, weight):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(F.linear(forward_ad.make_dual(x, x.cos()), weight).sin()).tangent

    check(function, compiled(function), leaf(3, 4), leaf(5, 4))


@torch._dynamo.config.patch(trace_autograd_ops=True)
def test_a_penalty_on_the_gradients_of_a_linear_layer_and_attention():
    def function(x, weight, bias):
        y = F.linear(x, weight)
        loss = F.scaled_dot_product_attention(y, y, y, bias).sin().sum()
        return loss + sum(each.square().sum() for each in torch.autograd.grad(loss, (x, weight), create_graph=True))

    check(function, compiled(function), leaf(2, 3, 4), leaf(5, 4), leaf(3, 3), atol=1e-3, rtol=1e-3)


@torch.compiler.allow_in_graph
def penalised(loss, *leaves):
    return loss + sum(each.square().sum() for each in torch.autograd.grad(loss, leaves, create_graph=True))


def test_a_penalty_that_dynamo_cannot_see():
    def linear(x, weight, bias):
        return penalised(F.linear(x, weight, bias).sin().sum(), x, weight, bias)

    def attention(x, bias):
        return penalised(F.scaled_dot_product_attention(x, x, x, bias).sin().sum(), x)

    check(linear, compiled(linear), leaf(2, 3, 4), leaf(5, 4), leaf(5), atol=1e-3, rtol=1e-3)
    with pytest.raises(RuntimeError, match="no second derivative of attention"):
        compiled(attention)(leaf(2, 3, 4), leaf(3, 3))


def test_images_are_saved_with_their_channels_last_and_a_pools_indices_not_at_all():
    def function(x, weight):
        return F.max_pool2d(F.conv2d(x, weight).relu(), 3, 2, 1)

    ours, inputs, saved = compiled(function), (leaf(2, 3, 9, 9), leaf(8, 3, 3, 3)), []
    check(function, ours, *inputs, atol=1e-4, rtol=1e-4)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        ours(*inputs)
    (image,) = (x for x in saved if x.shape[1] == 8)
    assert image.shape == (2, 8, 7, 7) and image.is_contiguous(memory_format=torch.channels_last)


@torch.no_grad()
def test_pytorchs_own_encoder_layer():
    padding = torch.arange(5) >= torch.tensor([[3], [5]])
    for first, activation, masks in (
        (False, "relu", (None, padding)),
        (True, "gelu", (torch.ones(5, 5).triu(1) > 0, None)),
    ):
        layer = nn.TransformerEncoderLayer(8, 2, 12, activation=activation, batch_first=True, norm_first=first).eval()
        check(layer, compiled(layer), torch.randn(2, 5, 8), *masks)


def test_autocast():
    def function(x, w):
        with torch.autocast("cpu", torch.bfloat16):
            y = F.linear(x, w)
            return F.layer_norm(F.scaled_dot_product_attention(y, x, x, is_causal=True), (8,))

    check(function, compiled(function), leaf(1, 2, 4, 8), leaf(8, 8), rtol=0.05, atol=0.15)


def test_layers_that_the_op_database_lacks():
    def function(x, v, g):
        scales, zeros = torch.tensor([0.1, 0.02, 0.3]), torch.tensor([0, 5, -3], dtype=torch.int32)
        y = torch.fake_quantize_per_tensor_affine(x, 0.07, 3, -8, 7)
        y = y + torch.fake_quantize_per_channel_affine(x, scales, zeros, 1, -8, 7)
        return y @ torch._weight_norm(v, g, 0) + y @ torch._weight_norm(v, g[:1].expand(1, 4), 1)

    check(function, compiled(function), leaf(50, 3), leaf(3, 4), leaf(3, 1))
    table = nn.Embedding(9, 4, max_norm=1.5)
    twin, indices = copy.deepcopy(table), torch.tensor([[1, 2], [2, 5]])
    assert_close((compiled(table)(indices), table.weight), (twin(indices), twin.weight))


def test_windows():
    def function(x):
        windows = torch.hamming_window, torch.blackman_window, torch.bartlett_window, torch.kaiser_window
        found = [x * window(n, *how) for window in windows for n in (0, 1, 8) for how in ((), (False,))]
        return *found, torch.hamming_window(5, True, 0.6, 0.3), torch.kaiser_window(5, False, 3.0)

    check(function, compiled(function), torch.ones(()))


def test_a_gradient_of_zeros_that_has_no_memory():
    x = leaf(3)
    compiled(torch.sin)(x).sgn().sum().backward()
    assert x.grad.tolist() == [0, 0, 0]


def take_a_fused_step(model):
    model.weight.grad = torch.ones_like(model.weight)
    torch.optim.AdamW([model.weight], lr=1, fused=True).step()


def grow_the_storage(model):
    model.weight.untyped_storage().resize_(2 * model.weight.nbytes)
    model.weight.data.neg_()


CHANGES = [
    lambda model: model.weight.mul_(2),
    lambda model: model.weight.data[5, 7].add_(100),
    lambda model: setattr(model.weight, "data", torch.randn_like(model.weight)),
    lambda model: model.load_state_dict(nn.Linear(300, 96).state_dict()),
    lambda model: model.load_state_dict(nn.Linear(300, 96).state_dict(), assign=True),
    lambda model: compiled(lambda w: w.sub_(1))(model.weight),
    take_a_fused_step,
    grow_the_storage,
]


@torch.no_grad()
def test_weights_stay_packed_until_they_change(llvm):
    model, x = nn.Linear(300, 96), torch.randn(12, 300)
    forwards = [compiled(model), compiled(lambda x: -model(-x) + 2 * model.bias)]
    for change in CHANGES:
        for ours in forwards * 6:
            assert_close(ours(x), model(x), rtol=1e-4, atol=1e-3)
        assert tarry.stats()["bytes_kept"] >= model.weight.nbytes
        change(model)
    array = model.weight.detach().numpy()
    for _ in range(3):
        array += 1
        assert_close(forwards[0](x), model(x), rtol=1e-4, atol=1e-3)


@torch.no_grad()
def test_layers_that_share_a_graph_are_each_packed_and_then_freed(llvm):
    layers, x = [nn.Linear(300, 96) for _ in range(3)], torch.randn(12, 300)
    gc.collect()
    before = tarry.stats()["bytes_kept"]
    unkept = compiled(layers[0], options={"keep_weights": False})
    for _ in range(3):
        unkept(x)
    assert tarry.stats()["bytes_kept"] == before
    ours = compiled(lambda layer, x: layer(x))
    for layer in layers * 3:
        assert_close(ours(layer, x), layer(x))
    assert tarry.stats()["bytes_kept"] - before >= 3 * layer.weight.nbytes
    weight = weakref.ref(layer.weight)
    del layers, layer, unkept
    gc.collect()
    assert weight() is None and tarry.stats()["bytes_kept"] == before


def linear_in_a_file(path, misalignment):
    """As from_pretrained leaves it. Older writers did not pad the header."""
    safetensors.torch.save_file(nn.Linear(300, 96).state_dict(), path)
    saved = path.read_bytes()
    end = 8 + int.from_bytes(saved[:8], "little")
    path.write_bytes((end - 8 + misalignment).to_bytes(8, "little") + saved[8:end] + b" " * misalignment + saved[end:])
    model = nn.Linear(300, 96)
    model.load_state_dict(safetensors.torch.load_file(path), assign=True)
    assert model.weight.data_ptr() % 4 == misalignment and not model.weight.untyped_storage().resizable()
    return model


@pytest.mark.parametrize("misalignment", [0, 3])
@torch.no_grad()
def test_weights_in_a_file_stay_packed_until_they_change(llvm, tmp_path, misalignment):
    model, x = linear_in_a_file(tmp_path / "weights", misalignment), torch.randn(12, 300)
    model.weight[40:].mul_(2)
    gc.collect()
    ours, before = compiled(model), tarry.stats()["bytes_kept"]
    for _ in range(2):
        expected = model(x)
        for _ in range(3):
            assert_close(ours(x), expected, rtol=1e-4, atol=1e-3)
        assert tarry.stats()["bytes_kept"] - before >= model.weight.nbytes
        model.weight.data.add_(1)


@pytest.mark.parametrize("misalignment", [0, 3])
@torch.no_grad()
def test_weights_stay_in_their_file_if_shared_or_too_large(tmp_path, misalignment):
    shared, large = (linear_in_a_file(tmp_path / name, misalignment) for name in ("shared", "large"))
    array, address, x = shared.weight.detach().numpy(), large.weight.data_ptr(), torch.randn(12, 300)
    ours = compiled(shared)
    for _ in range(3):
        array += 1
        assert_close(ours(x), F.linear(x, torch.tensor(array), shared.bias), rtol=1e-4, atol=1e-3)
    tarry.set_kept_limit(large.weight.nbytes - 1)
    try:
        assert_close(compiled(large)(x), large(x), rtol=1e-4, atol=1e-3)
    finally:
        tarry.set_kept_limit(-1)
    assert large.weight.data_ptr() == address


def test_weights_that_are_not_aligned_train_and_export(tmp_path):
    model, x = linear_in_a_file(tmp_path / "weights", 1), torch.randn(12, 300)
    assert_close(torch.from_dlpack(tarry.from_torch(model, (x,))(tarry.from_dlpack(x))), model(x), rtol=1e-4, atol=1e-3)
    compiled(model)(x).sum().backward()
    assert_close(model.weight.grad, x.sum(0).expand(96, 300))


ON_TWO_THREADS = """
import pathlib, sys, tarry
assert "torch" not in sys.modules
import torch
x = torch.randn(300, 300)
torch.testing.assert_close(torch.compile(lambda x: x @ x, backend="tarry")(x), x @ x, atol=1e-3, rtol=0)
names = [path.read_text().strip() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
assert tarry.get_num_threads() == 2 and "tarry" not in names, names
"""


@pytest.mark.skipif(not os.environ.get("TEST_LONG"), reason="it imports PyTorch again")
def test_it_needs_no_compiler_and_starts_no_workers():
    settings = {"OMP_NUM_THREADS": "2", "TARRY_THREADS": "2", "BACKEND": "llvm", "PATH": "", "CXX": "/nonexistent"}
    subprocess.run([sys.executable, "-c", ON_TWO_THREADS], env=os.environ | settings, check=True)
