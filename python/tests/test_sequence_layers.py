"""What the recurrent layers and multi-head attention do beyond the values that the parity tests compare."""

import pytest

import tarry
from tarry import _C, nn


@pytest.mark.parametrize(
    ("in_python", "in_c"),
    [
        (
            lambda: nn.LSTM(3, 2, 2, bidirectional=True),
            lambda: _C.lstm_new(3, 2, True, {"num_layers": 2, "bidirectional": True}),
        ),
        (lambda: nn.GRUCell(3, 2, False), lambda: _C.gru_cell_new(3, 2, False)),
        (lambda: nn.MultiheadAttention(4, 2), lambda: _C.multihead_attention_new(4, 2, True, None)),
    ],
)
def test_a_seed_gives_the_parameters_of_the_c_layer(in_python, in_c):
    tarry.manual_seed(3)
    module = in_python()
    tarry.manual_seed(3)
    layer = in_c()
    for name, parameter in module.named_parameters():
        assert parameter.equal(_C.module_tensor(layer, name)), name


def test_the_batch_and_the_length_of_attention_may_be_dynamic(every_mode):
    lstm, attention = nn.LSTM(4, 4, batch_first=True), nn.MultiheadAttention(4, 2)

    def model(x):
        y, (_, c) = lstm(x)
        return c, *attention(y, y, y), attention(y, x, x, need_weights=False, is_causal=True)[0]

    compiled = tarry.compile(model, dynamic={"x": {0: ("n", 8)}})
    for extent in (5, 1):
        x = tarry.randn(extent, 2, 4)
        tarry.testing.assert_close(compiled(x), model(x))


def test_the_output_projection_is_called_as_a_module():
    attention, x = nn.MultiheadAttention(4, 2), tarry.randn(3, 4)
    attention.out_proj.register_forward_hook(lambda module, inputs, output: output * 0 + 7)
    assert attention(x, x, x)[0].unique().tolist() == [7]
