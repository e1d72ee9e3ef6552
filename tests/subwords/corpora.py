"""Corpora in several scripts, whose words may share a stem within each topic."""

import numpy as np

LATIN, CYRILLIC = "abcdefghijklmnopqrstuvwxyz", "абвгдежзиклмнопрстуфхцчшэюя"
HAN = "".join(map(chr, range(0x4E00, 0x4F00)))


def make_topics(letters=LATIN, count=12, words=16, seed=0, has_stems=True):
    """Return a word list per topic. With `has_stems`, the words of a topic share a prefix."""
    rng, affix_length = np.random.default_rng(seed), 1 if letters == HAN else 4

    def draw_affix():
        return "".join(rng.choice(list(letters), affix_length))

    stems = [draw_affix() + draw_affix()[:1] for _ in range(count)]
    return [[(stem if has_stems else draw_affix()) + draw_affix() for _ in range(words)] for stem in stems]


def make_records(topics, count=1500, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.choice(topics[topic], 10).tolist() for topic in rng.integers(len(topics), size=count)]
