"""Queries to an assistant, sorted by their intent."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bench import TextPair

if TYPE_CHECKING:
    import pandas as pd

GITHUB = "https://raw.githubusercontent.com"
CLINC = f"{GITHUB}/clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de/data"
POLYAI = f"{GITHUB}/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data"


class Clinc150(TextPair):
    """150 intents against queries that are out of scope."""

    name = "clinc150"
    label = "CLINC150"
    note = (
        "CLINC150 was made and labelled by Larson et al. (2019), under CC BY 3.0. No row trains on an out-of-scope "
        "query: the 200 that are not tested on serve as validation OOD."
    )
    files = {"data_full.json": (f"{CLINC}/data_full.json", "30c29dc6ab78edf3b5dfa640be204cde")}
    keeps_copies = True

    def tables(self, files: Mapping[str, Path]) -> Mapping[str, "pd.DataFrame"]:
        import pandas as pd

        lists = json.loads(files["data_full.json"].read_bytes())
        sets = {split: lists[split] for split in ("train", "val", "test")}
        sets |= {"val-ood": lists["oos_val"] + lists["oos_train"], "out-of-scope": lists["oos_test"]}
        return {name: pd.DataFrame(rows, columns=["text", "label"]) for name, rows in sets.items()}


class Banking77(TextPair):
    """58 intents of a bank's customers against the other 19, which is near OOD."""

    name = "banking77"
    label = "Banking77"
    note = (
        "Banking77 was made and labelled by Casanueva et al. (2020), under CC BY 4.0. A fixed random quarter of its "
        "intents is held out. Their test queries are the OOD test set, and their training queries the validation OOD."
    )
    files = {
        "train.csv": (f"{POLYAI}/train.csv", "cec64185f4197906aabce0781ef9a19b"),
        "test.csv": (f"{POLYAI}/test.csv", "8dcd9dc31b686c75ec1f24bf23c140cb"),
    }
    keeps_copies = True

    def tables(self, files: Mapping[str, Path]) -> Mapping[str, "pd.DataFrame"]:
        import pandas as pd

        train, test = (pd.read_csv(files[name]).rename(columns={"category": "label"}) for name in self.files)
        intents = np.random.RandomState(0).permutation(sorted(set(train["label"])))
        in_train, in_test = (each["label"].isin(intents[: len(intents) // 4]) for each in (train, test))
        return {
            "train": train[~in_train],
            "test": test[~in_test],
            "val-ood": train[in_train],
            "other-intents": test[in_test],
        }
