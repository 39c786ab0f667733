"""How an image of any size becomes a square."""

import math
from dataclasses import dataclass

from PIL import Image

IMAGE_SIZE = 32
# A thin strip would grow past this, so only its centre is resized.
_WHOLE_PIXELS = 1 << 24


@dataclass(frozen=True)
class Resize:
    size: int = IMAGE_SIZE
    crop: float | None = None
    """The share of the shorter side that a centre crop keeps; above 1 it pads. Without it the image is squeezed."""
    interpolation: str = "bilinear"
    squash: bool = False
    """Whether the image is squeezed to a square before the crop."""
    rounds_down: bool = False
    """Whether the crop's offset is rounded down, as by Hugging Face. torchvision and timm round it to the nearest."""

    def __call__(self, picture: Image.Image) -> Image.Image:
        resample = Image.Resampling[self.interpolation.upper()]
        if self.crop is None:
            return picture.resize((self.size, self.size), resample)
        shorter = self._shorter_side
        width, height = (shorter if self.squash else shorter * side // min(picture.size) for side in picture.size)
        left, top = self._offset(width), self._offset(height)
        if width * height <= _WHOLE_PIXELS:
            return picture.resize((width, height), resample).crop((left, top, left + self.size, top + self.size))
        scale, kept = min(picture.size) / shorter, min(shorter, self.size)
        left, top, margin = self._offset(width, kept), self._offset(height, kept), self._offset(kept)
        box = (left * scale, top * scale, (left + kept) * scale, (top + kept) * scale)
        return picture.resize((kept, kept), resample, box).crop(
            (margin, margin, margin + self.size, margin + self.size)
        )

    @property
    def _shorter_side(self) -> int:
        return int(self.size / (self.crop or 1) + 1e-6)

    def _offset(self, side: int, kept: int = 0) -> int:
        half = (side - (kept or self.size)) / 2
        return math.floor(half) if self.rounds_down else round(half) if half > 0 else math.ceil(half)

    @property
    def departures(self) -> list[object]:
        """What sets it apart from the plain resize, as part of a set's fingerprint."""
        further = [self.squash, self.rounds_down] if self.squash or self.rounds_down else []
        return [] if self == Resize(self.size) else [self.crop, self.interpolation, *further]

    def steps(self) -> str:
        how, side = f"with Pillow's {self.interpolation} filter", self._shorter_side
        if self.crop is None:
            return f"resized whole to {self.size}×{self.size} {how}"
        target = f"{side}×{side}" if self.squash else f"a shorter side of {side}"
        cropped = "cropped or padded with black" if self.crop > 1 else "cropped"
        offset = " (rounding the offset down)" if self.rounds_down else ""
        return f"resized to {target} {how}, and {cropped} to the central {self.size}×{self.size}{offset}"
