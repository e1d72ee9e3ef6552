"""Parse a line of words or item ids: the context or the history that a prediction is made from."""

import json
import re
from collections.abc import Container, Sequence

from w2vcli.errors import UsageError
from w2vcli.inference.keyed_vectors import KeyedVectors

# A quote counts only at the ends of an item, so the apostrophe in `Ocean's` is an ordinary character.
_ITEM = re.compile(r""""((?:[^"]|"")+)"(?!\S)|'(.+?)'(?!\S)|(\S+)""")


class ContextParser:
    """Parses lines for `keyed_vectors`. For a history or a model of ids, a line that may split an id is an error."""

    def __init__(self, keyed_vectors: KeyedVectors, is_history: bool) -> None:
        self._lookup = lookup = keyed_vectors.lookup
        self._has_ids = is_history or keyed_vectors.model.kind != "text"
        self._id_prefixes: set[str] = set()
        if self._has_ids and b" " in lookup.vocabulary.tsv:
            ids = lookup.vocabulary.select_containing(" ").words
            self._id_prefixes = {item[: space.start()] for item in ids for space in re.finditer(" ", item)}

    def parse_line(self, line: str) -> list[str]:
        """Return the items of `line`: one known item, a JSON array, or items between spaces with optional quotes.

        Raises:
            UsageError: The line has an unclosed quote, an invalid JSON array, or an unquoted id that contains spaces.
        """
        if self._is_known(line):
            return [line]
        if line.startswith("[") and not self._is_known(line.split()[0]) and (items := self._parse_array(line)):
            return items
        if '"' in line or "'" in line:
            items, quoted_indices = self._split_quoted(line)
        else:
            items, quoted_indices = line.split(), set()
        self.validate_items(items, quoted_indices)
        return items

    def validate_items(self, items: Sequence[str], quoted_indices: Container[int] = ()) -> None:
        """Raise UsageError if consecutive items, not all in `quoted_indices`, together spell one id."""
        for start in range(len(items)) if self._id_prefixes else ():
            item, end = items[start], start + 1
            while end < len(items) and self._lookup.normalize(item) in self._id_prefixes:
                item, end = f"{item} {items[end]}", end + 1
                if self._is_known(item) and not all(index in quoted_indices for index in range(start, end)):
                    raise UsageError(
                        f"'{item}' is one id of the model, but is given as {end - start} items.",
                        f'Write it in quotes, as "{item}", or quote each item if they are separate ids.',
                    )

    def _parse_array(self, line: str) -> list[str]:
        """Return the items of a JSON array, or none for prose that only starts with a bracket."""
        try:
            items = json.loads(line, parse_int=str)
        except ValueError, RecursionError:
            items = None
        if items and all(isinstance(item, str) for item in items):
            return list(items)
        if items is not None or (self._has_ids and (line.endswith("]") or line.startswith('["'))):
            raise UsageError(f'{line[:64]} is not a JSON array of strings or integers, such as ["green tea", 7].')
        return []

    def _split_quoted(self, line: str) -> tuple[list[str], set[int]]:
        items, quoted_indices, position = list[str](), set[int](), 0
        while token := re.compile(r"\S+").search(line, position):
            match = None if self._is_known(token[0]) else _ITEM.match(line, token.start())
            if match and not match[3]:
                quoted_indices.add(len(items))
                items.append(match[2] or match[1].replace('""', '"'))
            elif match and self._has_ids and token[0].startswith('"'):
                raise UsageError(f"The quote in {line[token.start() :][:64]} must be closed before a space.")
            else:
                items.append(token[0])
            position = (match or token).end()
        return items, quoted_indices

    def _is_known(self, item: str) -> bool:
        return self._lookup.find(item) is not None
