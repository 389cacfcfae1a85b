"""Small PyTorch models of every usual kind, and the files that PyTorch's two exporters make of them."""

import io
import warnings

import torch
from torch import nn
from torch.nn import functional as F


class Model(nn.Module):
    """`forward` is given the model, then its inputs. An input is a sample's shape, or a batch to copy."""

    def __init__(self, inputs, forward, **parts):
        super().__init__()
        self.shapes, self.run = inputs, forward
        for name, part in parts.items():
            if type(part) is torch.Tensor:
                self.register_buffer(name, part)
            else:
                setattr(self, name, part)

    def forward(self, x, y=None):
        return self.run(self, x) if y is None else self.run(self, x, y)

    def batch(self, rows):
        return tuple(
            torch.randint(TOKENS, (rows, shape)) if isinstance(shape, int) else torch.randn(rows, *shape)
            for shape in self.shapes
        )


TOKENS = 11


def chain(shape, *layers):
    return Model([shape], lambda m, x: m.body(x), body=nn.Sequential(*layers))


def mlp():
    def forward(m, x):
        return m.head(m.drop(F.relu(m.norm(m.fc2(F.gelu(m.fc1(x.view(x.size(0), -1))))))))

    layers = {"fc1": nn.Linear(12, 9), "fc2": nn.Linear(9, 7), "head": nn.Linear(7, 3)}
    return Model([(3, 4)], forward, norm=nn.BatchNorm1d(7), drop=nn.Dropout(), **layers)


def activations():
    kinds = (
        "ReLU6 LeakyReLU PReLU ELU SELU CELU SiLU Mish Hardswish Hardsigmoid Softplus Softsign Hardtanh GELU"
    )
    layers = [layer for kind in kinds.split() for layer in (nn.Linear(6, 6), getattr(nn, kind)())]
    return chain((4, 6), *layers, nn.GELU("tanh"), nn.LayerNorm(6), nn.LogSoftmax(-1))


def branches():
    def forward(m, x):
        x = m.stem((x - m.mean) / m.spread)
        x = F.relu(x + m.conv(F.pad(x, (1, 1, 1, 1))))
        x = x * torch.sigmoid(m.excite(x.mean((2, 3))))[:, :, None, None]
        x = torch.cat([m.left(x), F.avg_pool2d(x, 3, 1, 1)], 1)
        return m.head(torch.flatten(F.adaptive_avg_pool2d(x, 1), 1))

    stem = nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1, bias=False), nn.BatchNorm2d(4), nn.SiLU(), nn.MaxPool2d(2))
    return Model(
        [(3, 16, 16)], forward, mean=torch.rand(3, 1, 1), spread=torch.rand(3, 1, 1) + 0.5, stem=stem,
        conv=nn.Conv2d(4, 4, 3, groups=2), excite=nn.Linear(4, 4), left=nn.Conv2d(4, 2, 1),
        head=nn.Linear(6, 3),
    )  # fmt: skip


def images():
    return chain(
        (2, 8, 8), nn.ReflectionPad2d(1), nn.Conv2d(2, 4, 3), nn.InstanceNorm2d(4, affine=True),
        nn.MaxPool2d(3, 2, ceil_mode=True), nn.ConvTranspose2d(4, 8, 3, 2, 1, 1), nn.GroupNorm(2, 8),
        nn.PixelShuffle(2), nn.Conv2d(2, 3, 2, padding="same"), nn.Upsample(scale_factor=2), nn.AvgPool2d(4),
        nn.Upsample(size=11, mode="bilinear"), nn.PReLU(3), nn.Softmax(1),
    )  # fmt: skip


def text_cnn():
    def forward(m, x):
        x = m.embed(x).transpose(1, 2)
        return m.head(torch.cat([F.relu(conv(x)).amax(2) for conv in m.convs], 1))

    convs = nn.ModuleList(nn.Conv1d(6, 4, size) for size in (2, 3))
    return Model([7], forward, embed=nn.Embedding(TOKENS, 6), convs=convs, head=nn.Linear(8, 3))


def siamese():
    def forward(m, x, y):
        x, y = (F.normalize(m.encode(each)) for each in (x, y))
        return (x * y).sum(1, keepdim=True), m.head((x - y).abs())

    return Model([(5,), (5,)], forward, encode=nn.Linear(5, 4), head=nn.Linear(4, 2))


def recurrent(kind, reads, **settings):
    def forward(m, x):
        sequence, state = m.rnn(x)
        state = state[0] if kind is nn.LSTM else state
        final = torch.cat([state[-2], state[-1]], 1) if m.rnn.bidirectional else state[-1]
        return m.head({"last": sequence[:, -1], "state": final, "all": sequence}[reads])

    head = nn.Linear(8 if settings.get("bidirectional") else 4, 3)
    return Model([(5, 6)], forward, rnn=kind(6, 4, batch_first=True, **settings), head=head)


def attention():
    def forward(m, x):
        return m.head(m.attn(x, x, x)[0].mean(1))

    return Model([(5, 8)], forward, attn=nn.MultiheadAttention(8, 2, batch_first=True), head=nn.Linear(8, 3))


def cross_attention():
    attn = nn.MultiheadAttention(8, 4, batch_first=True)
    return Model([(3, 8), (5, 8)], lambda m, x, y: m.attn(x, y, y, need_weights=False)[0], attn=attn)


def transformer(**settings):
    def forward(m, x):
        x = torch.cat([m.token.expand(x.shape[0], -1, -1), m.embed(x)], 1)
        return m.head(m.encoder(x + m.positions)[:, 0])

    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **settings)
    return Model(
        [5], forward, embed=nn.Embedding(TOKENS, 8), token=nn.Parameter(torch.randn(1, 1, 8)),
        positions=nn.Parameter(torch.randn(1, 6, 8)), head=nn.Linear(8, 3),
        encoder=nn.TransformerEncoder(layer, 2, enable_nested_tensor=False),
    )  # fmt: skip


def gpt():
    def forward(m, x):
        rows, length = x.shape
        x = m.embed(x) + m.place(torch.arange(length))
        q, k, v = (part.view(rows, length, 2, 4).transpose(1, 2) for part in m.qkv(m.norm(x)).split(8, 2))
        scores = (q @ k.transpose(-2, -1) / k.size(-1) ** 0.5).masked_fill(m.past == 0, -torch.inf)
        return x + m.proj((scores.softmax(-1) @ v).transpose(1, 2).reshape(rows, length, 8))

    return Model(
        [5], forward, embed=nn.Embedding(TOKENS, 8), place=nn.Embedding(9, 8), norm=nn.LayerNorm(8),
        qkv=nn.Linear(8, 24), proj=nn.Linear(8, 8), past=torch.ones(5, 5).tril(),
    )  # fmt: skip


def padded():
    """Low tokens after the first are padding, which attention and the mean leave out."""

    def forward(m, x):
        real = torch.cat([x[:, :1] >= 0, x[:, 1:] > 3], 1)
        y = m.encoder(m.embed(x), src_key_padding_mask=~real)
        return m.head((y * real[..., None]).sum(1) / real.sum(1, keepdim=True))

    encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    return Model([5], forward, embed=nn.Embedding(TOKENS, 8), encoder=encoder, head=nn.Linear(8, 3))


def einsum():
    def forward(m, x):
        q, k, v = m.qkv(x).view(-1, 5, 3, 2, 4).unbind(2)
        shares = torch.einsum("bqhd,bkhd->bhqk", q, k).softmax(-1)
        return m.proj(torch.einsum("bhqk,bkhd->bqhd", shares, v).flatten(2))

    return Model([(5, 8)], forward, qkv=nn.Linear(8, 24), proj=nn.Linear(8, 8))


MODELS = {
    **{make.__name__: make for make in (mlp, activations, branches, images, text_cnn, siamese)},
    "rnn": lambda: recurrent(nn.RNN, "all", nonlinearity="relu", bias=False),
    "lstm": lambda: recurrent(nn.LSTM, "last"),
    "deep_lstm": lambda: recurrent(nn.LSTM, "state", num_layers=2, bidirectional=True),
    "gru": lambda: recurrent(nn.GRU, "state", num_layers=3),
    "two_way_gru": lambda: recurrent(nn.GRU, "last", bidirectional=True),
    **{make.__name__: make for make in (attention, cross_attention, transformer, gpt, padded, einsum)},
    "pre_norm": lambda: transformer(norm_first=True, activation="gelu"),
}


def made(name):
    """With every weight and statistic off its initial value, so that a mix-up shows."""
    torch.manual_seed(0)
    model = MODELS[name]().eval()
    with torch.no_grad():
        for key, tensor in model.state_dict().items():
            if tensor.is_floating_point() and key != "past":
                tensor += torch.rand_like(tensor) * 0.2
    return model


def exported(model, dynamo=False, free=(0,), opset=None, rows=2):
    """`free` lists the axes that are left free. With none, the batch is fixed at 1."""
    inputs = model.batch(rows if free else 1)
    names = ["x", "y"][: len(inputs)]
    axes = {name: {axis: f"axis{axis}" for axis in free} for name in names} if free else None
    with warnings.catch_warnings(action="ignore"):
        if dynamo:
            program = torch.onnx.export(
                model, inputs, input_names=names, dynamic_shapes=axes, opset_version=opset, verbose=False
            )
            return program.model_proto.SerializeToString()
        file = io.BytesIO()
        torch.onnx.export(
            model, inputs, file, input_names=names, dynamic_axes=axes, opset_version=opset, dynamo=False
        )
        return file.getvalue()
