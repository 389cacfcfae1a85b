"""Adapts BERT and its descendants: DistilBERT, RoBERTa and XLM-RoBERTa."""

from dataclasses import replace

from app.pretrained.architectures.base import USUAL_SETTINGS, Architecture, Source
from app.pretrained.architectures.blocks import (
    HEAD,
    Json,
    first_token,
    layer,
    norm,
    post_norm_layer,
    token_embeddings,
)


class Bert(Architecture):
    model_type, class_prefix, prefix, takes = "bert", "Bert", "bert", "text"
    settings = {
        **USUAL_SETTINGS,
        "vocabulary": ("vocab_size", 30522),
        "positions": ("max_position_embeddings", 512),
        "token_types": ("type_vocab_size", 2),
    }
    fixed = {"position_embedding_type": "absolute"}
    names = {
        "embeddings.words": "embeddings.word_embeddings",
        "embeddings.positions": "embeddings.position_embeddings",
        "embeddings.types": "embeddings.token_type_embeddings",
        "embeddings.norm": "embeddings.LayerNorm",
        "pool.dense": "pooler.dense",
    }
    layer_names = {
        "attention.in_proj": ("attention.self.query", "attention.self.key", "attention.self.value"),
        "attention.out_proj": "attention.output.dense",
        "norm1": "attention.output.LayerNorm",
        "linear1": "intermediate.dense",
        "linear2": "output.dense",
        "norm2": "output.LayerNorm",
    }

    def blocks(self, activation: str) -> Json:
        embeddings = token_embeddings(
            layer("types", "Parameter", shape=["$token_types", "$width"]),
            layer("first_type", "Slice", stop=1),  # The others are for the second text of a pair.
            layer("sum", "Add", "positions", "first_type"),
            norm("norm"),
        )
        return {"Embeddings": embeddings, "EncoderLayer": post_norm_layer(activation)}

    def pooling(self, *, for_classifier: bool) -> Json | str:
        return first_token("Tanh") if for_classifier else "Mean"

    def fillers(self, sizes: Json) -> dict[str, tuple[int, ...]]:
        return {"pooler.dense.weight": (sizes["width"],) * 2, "pooler.dense.bias": (sizes["width"],)}


class Roberta(Bert):
    """Its positions count from after the padding token's id, so the rows before that are left out."""

    model_type, class_prefix, prefix = "roberta", "Roberta", "roberta"
    settings = {**Bert.settings, "vocabulary": ("vocab_size", 50265), "padding": ("pad_token_id", 1)}
    head_names = {"pool.dense": "classifier.dense", HEAD: "classifier.out_proj"}

    def sizes(self, config: Json) -> Json:
        sizes = super().sizes(config)
        return sizes | {"positions": sizes["positions"] - sizes["padding"] - 1}

    def config(self, sizes: Json) -> Json:
        return super().config(sizes | {"positions": sizes["positions"] + sizes["padding"] + 1})

    def source(self, name: str, config: Json) -> Source:
        skipped = self.sizes(config)["padding"] + 1 if name == "embeddings.positions.weight" else 0
        return replace(super().source(name, config), skipped_rows=skipped)


class XlmRoberta(Roberta):
    model_type, class_prefix = "xlm-roberta", "XLMRoberta"
    settings = {**Roberta.settings, "vocabulary": ("vocab_size", 30522)}


class DistilBert(Architecture):
    model_type, class_prefix, prefix, takes = "distilbert", "DistilBert", "distilbert", "text"
    settings = {
        "width": ("dim", 768),
        "depth": ("n_layers", 6),
        "heads": ("n_heads", 12),
        "hidden": ("hidden_dim", 3072),
        "activation": ("activation", "gelu"),
        "vocabulary": ("vocab_size", 30522),
        "positions": ("max_position_embeddings", 512),
    }
    names, layer_prefix = Bert.names, "transformer.layer"
    layer_names = {
        "attention.in_proj": ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        "attention.out_proj": "attention.out_lin",
        "norm1": "sa_layer_norm",
        "linear1": "ffn.lin1",
        "linear2": "ffn.lin2",
        "norm2": "output_layer_norm",
    }
    head_names = {"pool.dense": "pre_classifier", HEAD: "classifier"}

    def sizes(self, config: Json) -> Json:
        return super().sizes(config) | {"eps": 1e-12}

    def blocks(self, activation: str) -> Json:
        return {"Embeddings": token_embeddings(norm("norm")), "EncoderLayer": post_norm_layer(activation)}

    def pooling(self, *, for_classifier: bool) -> Json | str:
        return first_token("ReLU") if for_classifier else "Mean"
