"""Reads a Hugging Face text model, with its own pooling, into the tensors that an `Encoder` is built from."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bench.common.errors import BenchError, first_line
from bench.common.extras import hub_library
from bench.common.files import expand_user
from bench.common.words import listed, some
from bench.data.kinds.texts.encoder import POOLINGS, SETTINGS, TOKENIZER, Encoder, Settings

_OLD_POOLINGS = {"cls_token": "cls", "max_tokens": "max", "mean_tokens": "mean", "weightedmean_tokens": "weightedmean"}
_LONGEST = 512


def source_of(name: str) -> str | Path:
    """The model's folder, or its name on the hub."""
    hub, _, model = name.partition("/")
    for folder in map(expand_user, [name, model] if hub.lower() == "hf" else [name]):
        if (folder / "config.json").is_file():
            return folder.resolve()
    if hub.lower() != "hf" or not model:
        raise BenchError(
            f"the backbone {name} takes no texts. Give hf/NAME or a Hugging Face folder as their encoder, or skip-mlp, "
            "mlp or linear as the network on its embeddings."
        )
    return model


def fetch_encoder(source: str) -> dict[str, Tensor]:
    library = hub_library("transformers", "hf")
    try:
        config = library.AutoConfig.from_pretrained(source, trust_remote_code=False)
        tokenizer = library.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        classifies = any("ForSequenceClassification" in each for each in config.architectures or ())
        if config.is_encoder_decoder and not classifies:
            raise ValueError("it has a decoder too")
        models = library.AutoModelForSequenceClassification if classifies else library.AutoModel
        with torch.random.fork_rng([]):
            # A pooler that the checkpoint lacks is drawn at random, and is never used.
            torch.default_generator.manual_seed(0)
            model, report = models.from_pretrained(source, trust_remote_code=False, output_loading_info=True)
        if model.main_input_name != "input_ids":
            raise ValueError(f"it takes {model.main_input_name}")
        settings = _settings(source, model, tokenizer, classifies=classifies)
        tokens = tokenizer.backend_tokenizer.to_str()
    except (OSError, ValueError, KeyError, AttributeError, TypeError) as error:
        raise BenchError(
            f"{source} is not a Hugging Face text encoder that can be read ({first_line(error)}). Check the name and "
            "the connection, or give a folder with its config.json, tokenizer and weights."
        ) from None
    if lacking := sorted(name for name in report["missing_keys"] if classifies or "pooler" not in name):
        raise BenchError(f"{source} has no weights for {some(lacking)}. Save the whole model again.")
    tensors = {name: each.clone().contiguous() for name, each in model.float().state_dict().items()}
    tensors[TOKENIZER] = _as_tensor(tokens)
    encoder = Encoder(tensors | {SETTINGS: _as_tensor(json.dumps(asdict(settings)))}, torch.device("cpu"))
    features, logits = encoder.features(torch.tensor([encoder.tokenizer.encode("Is this a text?").ids]))
    if logits is not None and not torch.allclose(
        encoder.model.get_submodule(settings.head)(features), logits, 1e-4, 1e-5
    ):
        raise BenchError(f"the last layer of {source} does not give its logits. Give its outputs with --features.")
    return tensors | {SETTINGS: _as_tensor(json.dumps(asdict(replace(settings, width=features.shape[1]))))}


def _settings(source: str, model: Any, tokenizer: Any, *, classifies: bool) -> Settings:
    config = {
        key: each for key, each in json.loads(model.config.to_json_string(use_diff=False)).items() if key[0] != "_"
    }
    config |= {"dtype": "float32"} | (
        {"pad_token_id": config.get("eos_token_id")} if config.get("pad_token_id") is None else {}
    )
    positions = config.get("max_position_embeddings") or config.get("n_positions") or _LONGEST
    # RoBERTa's positions start after its padding token's.
    offset = 2 if getattr(getattr(model.base_model, "embeddings", None), "padding_idx", None) is not None else 0
    most = min(tokenizer.model_max_length, positions - offset if positions > 0 else _LONGEST)
    settings = Settings(config, most, 0, unknown_token=tokenizer.unk_token_id)
    if not classifies:
        return _as_published(source, settings)
    count, layers = model.config.num_labels, model.named_modules()
    heads = [name for name, each in layers if isinstance(each, nn.Linear) and each.out_features == count]
    is_softmax = count > 1 and model.config.problem_type != "multi_label_classification"
    return replace(
        settings, head=heads[-1], outputs=[str(model.config.id2label[at]) for at in range(count * is_softmax)]
    )


def _as_published(source: str, settings: Settings) -> Settings:
    """With the steps that the files of the sentence-transformers library give. Without those, the mean is taken."""

    def read(name: str) -> Any:
        file = hub_library("transformers", "hf").utils.cached_file(
            source, name, _raise_exceptions_for_missing_entries=False
        )
        return json.loads(Path(file).read_bytes()) if file else {}

    if not (modules := read("modules.json")):
        return settings
    steps = {each["type"].rpartition(".")[2]: each["path"] for each in modules}
    stated = read(f"{steps['Pooling']}/config.json") if "Pooling" in steps else {"pooling_mode": "mean"}
    flags = [key.removeprefix("pooling_mode_") for key, on in stated.items() if key.startswith("pooling_mode_") and on]
    named = stated.get("pooling_mode") or sorted(_OLD_POOLINGS.get(each, each) for each in flags)
    modes = [named] if isinstance(named, str) else named
    own, general = read("sentence_bert_config.json"), read("config_sentence_transformers.json")
    prompt = general.get("prompts", {}).get(general.get("default_prompt_name"), "")
    others = [*sorted(set(steps) - {"Transformer", "Pooling", "Normalize"}), *sorted(set(modes) - set(POOLINGS))]
    if others := others + ["leaving out its prompt"] * bool(prompt and not stated.get("include_prompt", True)):
        raise BenchError(
            f"{source} has the step {listed(others)}, which bench lacks. Embed the texts with the "
            "sentence-transformers library, and give a column of lists with --features."
        )
    most, lower = own.get("max_seq_length") or settings.most_tokens, own.get("do_lower_case", False)
    return replace(
        settings, most_tokens=most, pooling=modes, unit_length="Normalize" in steps, prompt=prompt, lower_case=lower
    )


def _as_tensor(text: str) -> Tensor:
    return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
