"""Seeded damage to JSON values and to files. Each takes a `random.Random`."""

import copy

EXTREMES = [0, 1, -1, 2, 3, 1000, 2**31 - 1, 2**31, 2**63 - 1, 2**63, -(2**63), 10**400]
JUNK = [
    *EXTREMES,
    *(0.0, 0.5, -0.5, 1.0, 1e-300, 1e38, 1e300, None, True, False),
    *("", " ", "x", "\0", "é/~", "*", "!", "$outputs", "1 // 0", "9" * 5000, "²", "0000-00-00"),
    *([], [0], [None], [""], [[]], [[1], []], [2**31 - 1] * 3, [1] * 9, ["x", "x"]),
    *({}, {"": 0}, {"type": "x"}, {"type": []}, {"base64": ""}),
]


def places(value, path=()):
    yield path, value
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places(value[key], (*path, key))


def mutated_json(value, chance):
    """A part is dropped, doubled or replaced: by junk of any type, or of its own, or by another part."""
    value = copy.deepcopy(value)
    for _ in range(chance.choice([1, 1, 2])):
        if not (parts := list(places(value))[1:]):
            break
        (*path, key), old = chance.choice(parts)
        holder = dict(places(value))[tuple(path)]
        pool = chance.choice([JUNK, [part for _, part in parts]])
        alike = [each for each in pool if type(each) is type(old)] or pool
        if (harm := chance.random()) < 0.15:
            del holder[key]
        elif harm < 0.25 and isinstance(holder, list):
            holder.insert(key, copy.deepcopy(old))
        else:
            holder[key] = copy.deepcopy(chance.choice(alike if harm < 0.75 else pool))
    return value


def mutated_bytes(content, chance):
    """Most damage goes to the ends, where formats keep their sizes and counts."""
    content = bytearray(content)
    for _ in range(chance.randint(1, 3)):
        near = chance.randrange(min(len(content), chance.choice([16, 130])))
        place = chance.choice([near, near, len(content) - 1 - near, chance.randrange(len(content))])
        chunk = chance.choice(
            [chance.randbytes(1), b"\0", b"\1", b"\0" * 4, b"\xff" * 4, b"\x7f\xff\xff\xff"]
        )
        content[place : place + len(chunk)] = chunk
    return bytes(content[: chance.randrange(len(content))] if chance.random() < 0.05 else content)
