"""Short, safe text. Everything of the user's reaches a page through `escaped`."""

import html
import os

MOST_OF_A_NAME = 40

# Controls would be invisible, a direction override would turn its neighbours around, and UTF-8 has no surrogates.
_UNPRINTABLE = [
    *range(0x20),
    *range(0x7F, 0xA0),
    *range(0x202A, 0x202F),
    *range(0x2066, 0x206A),
    *range(0xD800, 0xE000),
]
_VISIBLE = dict.fromkeys(_UNPRINTABLE, "\ufffd") | {ord("\n"): "↵ ", ord("\r"): "", ord("\t"): " "}
_VISIBLE_IN_LINES = _VISIBLE | {ord("\n"): "\n", ord("\t"): "\t"}
_MOST_OF_AN_ERROR = 400


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: max(most - 1, 0)].rstrip() + "…"


def visible(text: str, *, lines: bool = False) -> str:
    """Returns the text with a mark for each control character. With `lines`, line breaks and tabs stay."""
    return text.translate(_VISIBLE_IN_LINES if lines else _VISIBLE)


def escaped(text: str, most: int, *, lines: bool = False) -> str:
    return html.escape(visible(cut(text, most), lines=lines))


def muted(markup: str) -> str:
    return f'<span class="lz-muted">{markup}</span>'


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def byte_size(count: int) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return counted(count, "byte")


def file_name(path: str) -> str:
    # In a chained URL the file comes first, and the archive that holds it after.
    return os.path.basename(path.partition("::")[0]) or path


def one_line(error: BaseException, *, named: bool = True) -> str:
    """Returns an error as one line, with its notes, which name the function and the row."""
    message = cut(" ".join(str(error).split()), _MOST_OF_AN_ERROR)
    notes = "".join(f" ({' '.join(note.split()).rstrip('.')})" for note in getattr(error, "__notes__", ()))
    return (f"{type(error).__name__}: " if named else "") + message + notes
