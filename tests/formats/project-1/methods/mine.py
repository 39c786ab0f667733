from bench import Derived, Prediction, tunable
from bench.methods.ordinary import Ordinary

from ._penalty import penalty


class Mine(Ordinary):
    name = "mine"
    weight: float = tunable(0.1, low=0.0, high=1.0)

    def loss(self, net, batch):
        return super().loss(net, batch) + self.weight * penalty(net(batch.x))


class Distance(Derived):
    name = "distance"
    of = "mine"

    def derive(self, basis, data):
        return {"centre": data.train.map(basis.net.features).mean(0)}

    def predict(self, basis, x):
        distance = (basis.net.features(x) - basis.state["centre"]).norm(dim=1)
        return Prediction.from_logits(basis.logits(x)).with_score(distance)
