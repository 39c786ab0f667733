"""Three methods that train on procedural outliers, each with RotPred's loss and score added to its own."""

import torch

from bench import Method, Prediction, parameter
from bench.methods.ae_dnn import AeDnn
from bench.methods.outlier_exposure import OutlierExposure
from bench.methods.outlier_odds import OutlierOdds
from bench.methods.rotpred import RotPred


class WithRotations(Method):
    """The last four outputs name the rotation. The other method sees the rest."""

    # The weight of the other method's own score beside RotPred's.
    own: float = parameter(0.0, low=0, retrain=False)
    needs_pixels = True

    def loss(self, net, batch):
        count, parts = len(batch.x), {}

        def with_turns(x):
            """`x` starts with the upright ID images, so one pass serves both losses."""
            turned = [batch.x.rot90(turns, (2, 3)) for turns in (1, 2, 3)]
            outputs = net(torch.cat([*turned, x]).contiguous(memory_format=torch.channels_last))
            turns = torch.arange(1, 5, device=x.device).repeat_interleave(count) % 4
            parts["rotations"] = torch.nn.functional.cross_entropy(outputs[: 4 * count, -4:], turns)
            return outputs[3 * count :, :-4]

        return {"own": super().loss(with_turns, batch)} | parts

    def validate(self, net, x):
        """The epoch is chosen by the NLL, which needs no rotation."""
        return super().predict(WithoutRotations(net), x)

    def predict(self, net, x):
        own, classes = self.validate(net, x), net.head.out_features - self.extra_outputs
        rotpred = RotPred().predict(lambda y: torch.cat([(z := net(y))[:, :classes], z[:, -4:]], 1), x)
        score = own.score.log() if isinstance(self, AeDnn) else own.score
        return Prediction(own.probs, rotpred.score + self.own * score, own.aleatoric)


class WithoutRotations:
    def __init__(self, net):
        self.net, self.get_buffer = net, net.get_buffer

    def __call__(self, x):
        return self.net(x)[:, :-4]


class AeDnnWithRotations(WithRotations, AeDnn):
    name = "ae-dnn-rotations"
    ood, extra_outputs = "syn", 4


class OddsWithRotations(WithRotations, OutlierOdds):
    name = "outlier-odds-rotations"
    extra_outputs = 6


class ExposureWithRotations(WithRotations, OutlierExposure):
    name = "outlier-exposure-rotations"
    ood, extra_outputs = "syn", 4
