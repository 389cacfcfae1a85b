"""Made-up prose, whose few rules a small model learns in seconds."""

import random

_WHO = ["The cat", "A dog", "My aunt", "The old king", "Zoë"]
_DOES = ["sees", "follows", "paints", "forgets", "likes"]
_WHAT = ["the moon", "a red door", "the café", "seven ships", "the rain, at last"]


def story(characters, seed=0):
    """Returns paragraphs with at least so many characters in all."""
    draw, text = random.Random(seed), ""
    while len(text) < characters:
        for _ in range(draw.randint(2, 5)):
            text += " ".join(map(draw.choice, (_WHO, _DOES, _WHAT))) + ".\n"
        text += "\n"
    return text
