"""The largest accepted inputs. Each is well above real use, and is checked before any work on that input."""

IMAGE_PIXELS = 250_000_000
IMAGE_SIZE = 1024
BUNDLE_BYTES = 64 << 30
BUNDLE_IMAGES = 50_000_000
GRID_BYTES = 1 << 20
JOBS = 100_000
TABLE_BYTES = 256 << 20
SAMPLES = 5_000_000
CLASSES = 10_000
FEATURES = 8192
FEATURE_VALUES = 500_000_000
FEATURE_TABLE_BYTES = 8 << 30
CATEGORIES = 10_000
TEXT_CHARACTERS = 1_000_000


OPTIMISM = 0.05
"""The most values for each validation sample that a row may have fitted on them, and still be judged by them."""
