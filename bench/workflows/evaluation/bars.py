"""Progress bars in plain text, which a notebook shows without any widget."""

import threading

from tqdm import tqdm


class Bar(tqdm):
    """It starts no thread, and makes no lock for other processes."""

    monitor_interval = 0
    _lock = threading.RLock()
