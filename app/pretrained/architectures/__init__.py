"""Lists the architectures whose files from transformers can be read and written, by their `model_type`."""

from app.pretrained.architectures.base import Architecture
from app.pretrained.architectures.bert import Bert, DistilBert, Roberta, XlmRoberta
from app.pretrained.architectures.gpt2 import Gpt2
from app.pretrained.architectures.vit import Dinov2, Vit

ARCHITECTURES: dict[str, Architecture] = {
    each.model_type: each for each in (Bert(), DistilBert(), Roberta(), XlmRoberta(), Vit(), Dinov2(), Gpt2())
}
