"""Holds the source of what `torch.nn` lacks. A model's file has only those that it uses."""

HELPERS = {
    "sinusoids": '''
def sinusoids(length, features):
    """Returns sines of the position for the even features, and cosines for the odd ones."""
    columns = torch.arange(features, dtype=torch.float64)
    angles = torch.arange(length)[:, None] / 10_000 ** ((columns - columns % 2) / features)
    return torch.where(columns % 2 == 0, angles.sin(), angles.cos()).float()
''',
    "LearnedPositions": '''
class LearnedPositions(nn.Module):
    """Adds a learnt vector to each position."""

    def __init__(self, length, features):
        super().__init__()
        self.weight = nn.Parameter(0.02 * torch.randn(length, features))

    def forward(self, x):
        return x + self.weight[: x.shape[1]]
''',
    "SinusoidalPositions": '''
class SinusoidalPositions(nn.Module):
    """Adds sines of the position to the even features, and cosines to the odd ones."""

    def __init__(self, length, features):
        super().__init__()
        self.register_buffer("waves", sinusoids(length, features), persistent=False)

    def forward(self, x):
        return x + self.waves[: x.shape[1]]
''',
    "real_positions": '''
def real_positions(tokens, padding):
    """Returns True where a token is not padding. A row that is all padding keeps its first position."""
    mask = tokens != padding
    mask[:, 0] |= ~mask.any(1)
    return mask
''',
    "masked_mean": '''
def masked_mean(x, mask):
    """Returns the mean over the real positions."""
    mask = mask.reshape(*mask.shape, *[1] * (x.ndim - 2))
    return x.masked_fill(~mask, 0).sum(1) / mask.sum(1)
''',
    "skip_padding": '''
def skip_padding(rnn, x, mask):
    """Runs a recurrent layer over the real positions, wherever they lie. The others give zeros."""
    order = (~mask).int().argsort(dim=1, stable=True)[..., None]
    packed = nn.utils.rnn.pack_padded_sequence(
        x.take_along_dim(order, 1), mask.sum(1).cpu(), batch_first=True, enforce_sorted=False
    )
    y, state = rnn(packed)
    y, _ = nn.utils.rnn.pad_packed_sequence(y, batch_first=True, total_length=x.shape[1])
    return y.take_along_dim(order.argsort(dim=1), 1), state
''',
    "take_along": '''
def take_along(x, index, dim):
    """A negative position counts from the end. One outside the axis gives NaN, or among integers 0."""
    size = x.shape[dim]
    picked = x.take_along_dim(index.long() % size, dim)
    return picked.where((-size <= index) & (index < size), torch.nan if x.is_floating_point() else 0)
''',
    "add_along": '''
def add_along(x, index, source, dim):
    """A negative position counts from the end. A value for one outside the axis is left out."""
    x, index, source = (each.movedim(dim, -1) for each in (x, index, source))
    size, rows = x.shape[-1], torch.broadcast_shapes(x.shape[:-1], index.shape[:-1], source.shape[:-1])
    source = source.where((-size <= index) & (index < size), 0).expand(*rows, -1)
    return x.expand(*rows, -1).scatter_add(-1, index.long().expand_as(source) % size, source).movedim(-1, dim)
''',
    "later_keys": '''
def later_keys(query, key):
    """Returns True where a key comes after the query, which may then not see it."""
    return torch.ones(query.shape[1], key.shape[1], dtype=torch.bool, device=key.device).triu(1)
''',
    "hidden_keys": '''
def hidden_keys(query, mask, heads):
    """Marks the keys that are padding or come later. A query that would see none sees the first."""
    hidden = ~mask[:, None].expand(-1, query.shape[1], -1).tril()
    hidden[..., 0] &= ~hidden.all(-1)
    return hidden.repeat_interleave(heads, 0)
''',
}
