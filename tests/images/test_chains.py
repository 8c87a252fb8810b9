from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from lightning_nas.networks import Chain
from lightning_nas.spaces import Chains

quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)
sides = st.sampled_from([1, 2, 3, 5, 8, 28, 33, 100, 224])
shapes = st.tuples(st.integers(1, 4), sides, sides) | st.tuples(st.integers(1, 50))
widths = st.lists(st.integers(1, 9), max_size=8)


def drawn(shape, seed, **arguments):
    space = Chains(**arguments)
    space.adapt({"input_shape": shape})
    return Chain(shape, 3, **space.params(space.sample(Random(seed)))["network_args"])


@quick
@given(shapes, widths, widths)
def test_any_widths_suit_any_input(shape, conv, dense):
    assert Chain(shape, 3, conv, dense, dropout=0.1)(torch.rand(2, *shape)).shape == (2, 3)


@quick
@given(shapes, st.integers(0, 1000))
def test_every_draw_builds(shape, seed):
    assert drawn(shape, seed)(torch.rand(2, *shape)).shape == (2, 3)


@pytest.mark.parametrize(
    ("shape", "max_macs", "limit"),
    [((1, 8, 8), None, 1.03e6), ((3, 32, 32), None, 16.4e6), ((3, 200, 300), None, 37e6), ((3, 32, 32), 1e8, 1e8)],
)
def test_draws_use_the_budget_and_keep_to_it(shape, max_macs, limit):
    costs = []
    for seed in range(12):
        with FlopCounterMode(display=False) as counter:
            drawn(shape, seed, max_macs=max_macs).eval()(torch.rand(1, *shape))
        costs.append(counter.get_flop_counts()["Global"][torch.ops.aten.convolution] / 2)
    assert limit / 3 < max(costs) <= limit


@quick
@given(shapes, st.sampled_from([None, 1e4, 1e8]))
def test_the_first_guess_is_in_the_space_and_as_wide_as_it_allows(shape, max_macs):
    space = Chains(max_macs)
    space.adapt({"input_shape": shape})
    guess = space.replay(space.first_guess(Random(0)))
    assert Chain(shape, 3, **guess.params["network_args"])(torch.rand(2, *shape)).shape == (2, 3)
    assert len(shape) == 1 or guess.candidate["width0"] == max(guess.domains["width0"].values)


def test_a_chain_has_the_widths_it_was_given_and_can_be_sliced():
    chain = Chain((1, 28, 28), 10, conv=[4, 6], dense=[5])
    assert [len(weight) for weight in chain.parameters() if weight.ndim > 1] == [4, 6, 5, 10]
    assert chain[:-1](torch.rand(2, 1, 28, 28)).shape == (2, 5)
