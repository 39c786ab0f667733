"""Where a module is cut into a body and a head. It is stored with a model, so that loading repeats no guess."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cut:
    outputs: int
    """The argument of `build`. With 0, timm builds the body alone."""
    shape: tuple[int, ...]
    """One sample's features, as the head takes them."""
    layer: str = ""
    """The name of the head. Without one, the body is the whole module."""
    pools: bool = False
    """Whether the head runs at each position of a map and its results are averaged. The features are then the mean."""
    picks: bool = False
    """Whether the head runs at each position and the module picks one, as a decoder does. It then runs to its end."""
    output: int = 0
    """The place of the logits among the tensors that the module returns."""
    affine: bool = True
    plain: bool = True
    """Whether the logits are those of an ordinary `nn.Linear`, unchanged."""
    contiguous: bool = False
    """Whether the module fails on channels-last images, as many that use `view` do."""
    pads: bool = False
    """Whether the module mishandles a batch of one, as after a bare `squeeze()`."""

    @property
    def has_features(self) -> bool:
        """If not, the body gives the logits."""
        return bool(self.layer) or not self.outputs
