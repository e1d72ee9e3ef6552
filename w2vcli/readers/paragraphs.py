"""Join the hard-wrapped lines of a book into paragraphs."""

import re
from collections.abc import Iterable, Iterator

# Thai, Lao, Burmese, Khmer, Chinese and Japanese, and their punctuation: a line may break inside a word.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u2fdf\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uff9f"
    "\U00020000-\U000323af"
)
_SAMPLE_CHARACTERS = 100_000


def join_paragraphs(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield `chunks` of whole lines with each paragraph joined into one line.

    A paragraph ends at a blank line, or before a line that is indented further or by an ideographic space.
    """
    previous_line, previous_indent = "", 0  # the line is empty between paragraphs
    for chunk in chunks:
        text, parts = chunk.decode(), []
        is_segmented = _is_segmented(text[:_SAMPLE_CHARACTERS])
        for line in text.split("\n")[:-1]:
            content, indent = line.strip(), len(line[: len(line) - len(line.lstrip())].expandtabs())
            if previous_line and (not content or indent > previous_indent + 1 or line.startswith("\u3000")):
                parts.append("\n")
            elif previous_line and not _is_break_inside_word(previous_line, content, is_segmented):
                parts.append(" ")
            parts.append(content)
            previous_line, previous_indent = content, indent
        yield "".join(parts).encode()
    yield b"\n" * bool(previous_line)


def _is_segmented(text: str) -> bool:
    """Return whether `text` has spaces between the words of an unspaced script, and so was wrapped at spaces."""
    return 8 * len(re.findall(f"[{_UNSPACED}] (?=[{_UNSPACED}])", text)) > len(re.findall(f"[{_UNSPACED}]", text))


def _is_break_inside_word(line: str, next_line: str, is_segmented: bool) -> bool:
    if line.endswith("-") and line[-2:-1].isalpha() and next_line[0].isalpha():
        return True
    return not is_segmented and bool(re.search(f"[{_UNSPACED}]", line[-1] + next_line[0]))
