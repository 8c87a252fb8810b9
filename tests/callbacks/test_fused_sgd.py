import lightning as L
import torch
from support.project import Data, Net
from torch import nn

from lightning_nas.callbacks import FineTuning
from lightning_nas.tasks.recipe import make_optimizer


def test_fine_tuning_gives_the_same_weights_under_fused_and_plain_sgd():
    def weights(fused):
        class Mine(Net):
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.05, momentum=0.9, fused=fused)

        L.seed_everything(0)
        model = Mine()
        L.Trainer(max_epochs=3, callbacks=[FineTuning("net.0", unfreeze_at=1)], logger=False).fit(model, Data())
        return model.state_dict()

    torch.testing.assert_close(weights(True), weights(False))


def test_the_recipe_trains_a_layer_that_is_first_used_in_a_later_step():
    def weights(make):
        torch.manual_seed(0)
        layers = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
        optimizer = make(layers)
        for depth in (1, 2, 1, 2):
            optimizer.zero_grad()
            layers[:depth](torch.ones(3)).square().sum().backward()
            optimizer.step()
        return layers.state_dict()

    ours = weights(lambda layers: make_optimizer(layers, "sgd", 0.01, 0.0, fused=True))
    plain = weights(lambda layers: torch.optim.SGD(layers.parameters(), 0.01, momentum=0.9, nesterov=True))
    torch.testing.assert_close(ours, plain)
