from pathlib import Path

import pytest

from tests.support import FAILED_SECTION, digit_folder, run


@pytest.mark.slow
def test_a_small_folder_is_learned_and_its_report_says_what_is_missing():
    images = digit_folder("photos", {"three": 3, "eight": 8}, count=25)
    results = run(images=images, methods="ordinary", epochs=None, out=None, sections=None)
    page = Path("runs/photos/report/index.html").read_text()
    assert "auroc" not in set(results.frame.metric)
    assert results.frame.query("metric == 'accuracy'").value.item() >= 0.9
    assert all(option in page for option in ("--ood", "--hold-out"))
    assert FAILED_SECTION not in page
