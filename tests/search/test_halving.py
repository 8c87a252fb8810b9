from random import Random

import pytest

from lightning_nas import SetupError
from lightning_nas.records import Point
from lightning_nas.search.halving import SuccessiveHalving


def epochs_trained(halving, number, value, epochs):
    for done in range(1, epochs + 1):
        if halving.should_stop(number, [Point(epoch, epoch / epochs, value) for epoch in range(1, done + 1)]):
            return done
    return epochs


def test_the_best_third_passes_each_rung():
    halving = SuccessiveHalving()
    values = [5, 6, 7, 1, 6.5, 5.5, 9]
    # 1 and 5.5 fall at the first rung. So far 6.5 is second of five there, and second of four at the next.
    assert [epochs_trained(halving, *entry, 9) for entry in enumerate(values)] == [9, 9, 9, 1, 9, 1, 9]


def test_most_epochs_are_saved_and_the_best_is_never_stopped():
    halving, rng = SuccessiveHalving(), Random(0)
    values = [rng.random() for _ in range(200)]
    trained = [epochs_trained(halving, *entry, 27) for entry in enumerate(values)]
    assert set(trained) == {3, 9, 27} and sum(trained) < 0.35 * 27 * 200
    assert trained[values.index(max(values))] == 27


def test_ties_go_on_and_a_failed_trial_sets_no_bar():
    halving = SuccessiveHalving()
    assert [epochs_trained(halving, number, 1.0, 9) for number in range(6)] == [9] * 6
    for number in range(6):
        halving.forget(number)
    assert epochs_trained(halving, 6, 0.0, 9) == 9


@pytest.mark.parametrize(("epochs", "judged_at"), [(2, 1), (5, 2), (9, 4), (27, 11)])
def test_given_rungs_replace_the_usual_ones(epochs, judged_at):
    halving = SuccessiveHalving(rungs=[0.4])
    assert [epochs_trained(halving, *entry, epochs) for entry in enumerate([5, 6, 1])] == [epochs, epochs, judged_at]


@pytest.mark.parametrize("rungs", [[], [0], [0.5, 3]])
def test_rungs_are_shares_of_training(rungs):
    with pytest.raises(SetupError, match="shares"):
        SuccessiveHalving(rungs=rungs)
