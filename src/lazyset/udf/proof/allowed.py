"""The allow list. A function or method belongs here only if its result depends on its arguments alone.

A method is listed by what it does on every type that a proved function can hold: Python's plain data, regexes, dates,
numpy arrays, Pillow images, and what tokenizers return. So `save` is not, and a `Path`, whose `replace` moves a file,
is not such a type.
"""

import sys
from enum import Enum, auto
from functools import lru_cache
from types import BuiltinMethodType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from lazyset.plan.identity.code import is_users_file, is_users_module


class Reads(Enum):
    """How far a callable looks into its arguments."""

    NOTHING = auto()
    """It only counts, keeps or compares them as wholes."""
    MEMBERS = auto()
    """It goes through them, and their order cannot matter."""
    ITEMS = auto()
    """It goes through them in order, and does not look into the items."""
    ALL = auto()


class Gives(Enum):
    """What a callable's result may share with its arguments."""

    NEW = auto()
    """It shares nothing with them."""
    CONTAINER = auto()
    """It is a new container, or an iterator, of their items."""
    SET = auto()
    VIEW = auto()
    ITEM = auto()
    """It is an item of the first, or one of the others."""
    ANY = auto()


class Rule(NamedTuple):
    reads: Reads
    gives: Gives
    changes: bool = False
    """Whether it changes its first argument, and may put the others in it."""


def _table(*groups: tuple[Rule, dict[str, str]]) -> dict[str, Rule]:
    return {prefix + name: rule for rule, group in groups for prefix, names in group.items() for name in names.split()}


_ERRORS = (
    "ArithmeticError AssertionError AttributeError Exception IndexError KeyError LookupError NotImplementedError "
    "OSError OverflowError RuntimeError StopIteration SyntaxError TypeError UnicodeDecodeError UnicodeEncodeError "
    "UnicodeError ValueError ZeroDivisionError"
)
_UFUNCS = (
    "abs absolute add arccos arcsin arctan arctan2 ceil cos divide equal exp expm1 floor floor_divide greater "
    "greater_equal hypot isfinite isinf isnan less less_equal log log10 log1p log2 logical_and logical_not logical_or "
    "matmul maximum minimum mod multiply negative not_equal power rint sign sin sqrt square subtract tan tanh trunc"
)

# Each name is a module, a colon, and the way from there. Methods begin with a dot.
RULES = _table(
    (Rule(Reads.NOTHING, Gives.NEW), {"builtins:": "bool isinstance len type", ".": "__len__"}),
    (
        Rule(Reads.MEMBERS, Gives.NEW),
        {"builtins:": "all any", ".": "isdisjoint issubset issuperset"},
    ),
    (
        Rule(Reads.MEMBERS, Gives.SET),
        {"builtins:": "frozenset set", ".": "difference intersection symmetric_difference union"},
    ),
    (Rule(Reads.MEMBERS, Gives.CONTAINER), {"builtins:": "sorted"}),
    (Rule(Reads.MEMBERS, Gives.ITEM), {"builtins:": "max min"}),
    (Rule(Reads.NOTHING, Gives.ITEM), {"builtins:": "next", ".": "get"}),
    (Rule(Reads.NOTHING, Gives.CONTAINER), {"copy:": "copy", ".": "copy values"}),
    (Rule(Reads.NOTHING, Gives.VIEW), {".": "items keys"}),
    (
        Rule(Reads.ITEMS, Gives.CONTAINER),
        {
            "builtins:": "enumerate iter list map reversed tuple zip",
            "collections:": "deque",
            "itertools:": "batched chain combinations combinations_with_replacement islice pairwise permutations "
            "product zip_longest",
        },
    ),
    (
        Rule(Reads.ALL, Gives.CONTAINER),
        {
            "builtins:": "dict filter",
            "collections:": "Counter OrderedDict defaultdict",
            "heapq:": "nlargest nsmallest",
            "itertools:": "chain.from_iterable compress dropwhile filterfalse groupby starmap takewhile",
            ".": "elements most_common",
        },
    ),
    (Rule(Reads.NOTHING, Gives.NEW, changes=True), {".": "add append appendleft clear discard insert reverse"}),
    (Rule(Reads.NOTHING, Gives.ITEM, changes=True), {".": "pop popitem popleft setdefault"}),
    (Rule(Reads.ITEMS, Gives.NEW, changes=True), {".": "extend"}),
    # An array's `resize` works in place.
    (
        Rule(Reads.ALL, Gives.NEW, changes=True),
        {".": "fill load paste putalpha read remove resize sort subtract thumbnail update"},
    ),
    (
        Rule(Reads.ALL, Gives.NEW),
        {
            "builtins:": "abs ascii bin bytearray bytes bytes.fromhex chr complex divmod float format hex int "
            f"int.from_bytes oct ord pow range repr round slice str str.maketrans {_ERRORS}",
            "base64:": "b64decode b64encode urlsafe_b64decode urlsafe_b64encode",
            "bisect:": "bisect bisect_left bisect_right",
            "copy:": "deepcopy",
            "datetime:": "date date.fromisoformat datetime datetime.fromisoformat datetime.strptime timedelta",
            "hashlib:": "blake2b blake2s md5 sha1 sha224 sha256 sha384 sha512",
            "html:": "escape unescape",
            "io:": "BytesIO",
            "json:": "JSONDecodeError dumps loads",
            "math:": "acos asin atan atan2 ceil comb copysign cos degrees dist exp expm1 fabs factorial floor fmod "
            "fsum gcd hypot isclose isfinite isinf isnan isqrt lcm log log10 log1p log2 pow prod radians sin sqrt tan "
            "tanh trunc",
            "operator:": "itemgetter",
            "os.path:": "basename dirname join normpath split splitext",
            "re:": "compile error escape findall finditer fullmatch match search split sub subn",
            "string:": "capwords",
            "textwrap:": "dedent fill indent shorten wrap",
            "unicodedata:": "bidirectional category combining decomposition east_asian_width "
            "is_normalized lookup normalize",
            "urllib.parse:": "parse_qs quote quote_plus unquote unquote_plus urljoin urlparse urlsplit",
            "zlib:": "adler32 compress crc32 decompress",
            "numpy:": f"{_UFUNCS} all allclose any arange argmax argmin argsort argwhere array_equal bincount clip "
            "count_nonzero cumsum digitize dot eye flatnonzero full full_like interp isclose isin "
            "linalg.norm linspace mean median nanmax nanmean nanmin nonzero ones ones_like outer percentile prod "
            "quantile searchsorted std var zeros zeros_like dtype floating integer",
            "PIL:": "UnidentifiedImageError",
            "PIL.Image:": "fromarray merge new open",
            "PIL.ImageOps:": "autocontrast contain equalize exif_transpose expand fit flip grayscale invert mirror pad",
            # Of text and numbers, regexes, dates, digests, arrays, images, and encodings.
            ".": "bit_length capitalize casefold center count decode encode endswith expandtabs find format format_map "
            "hex index is_integer isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable "
            "isspace istitle isupper join ljust lower lstrip partition removeprefix removesuffix replace rfind rindex "
            "rjust rpartition rsplit rstrip split splitlines startswith strip swapcase title to_bytes total translate "
            "upper zfill "
            "end expand findall finditer fullmatch group match search span start sub subn "
            "date isocalendar isoformat isoweekday strftime toordinal total_seconds weekday "
            "digest getvalue hexdigest "
            "all any argmax argmin argsort cumsum dot mean nonzero prod std tobytes var "
            "convert crop getbands getbbox getextrema getpixel histogram rotate "
            "char_to_token char_to_word sequence_ids token_to_chars token_to_word tokens word_ids word_to_tokens",
        },
    ),
    (
        Rule(Reads.ALL, Gives.ANY),
        {
            "builtins:": "dict.fromkeys sum",
            "functools:": "reduce",
            "itertools:": "accumulate count cycle repeat",
            "operator:": "add mul",
            "statistics:": "fmean mean median pstdev stdev variance",
            "numpy:": "append array array_split asarray ascontiguousarray concatenate diff expand_dims flip frombuffer "
            "hstack max min moveaxis pad ravel repeat reshape roll round sort split squeeze stack sum swapaxes take "
            "tile transpose tril triu unique vstack where histogram "
            "bool_ float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64",
            "unicodedata:": "decimal digit name numeric",  # These, and a match's groups, may give their default.
            ".": "astype clip flatten item max min ravel repeat reshape round squeeze sum swapaxes tolist transpose "
            "unsqueeze groupdict groups",
        },
    ),
)

ATTRIBUTES = frozenset(
    "T dtype ndim shape size height mode width name value pattern lastgroup lastindex "
    "day days hour microsecond minute month second seconds year fragment hostname netloc path query scheme "
    "attention_mask ids input_ids offset_mapping offsets token_type_ids type_ids".split()
)
"""The attributes that may be read from data."""

EDITS_AN_IMAGE = frozenset({"exif_transpose", "load", "paste", "putalpha", "thumbnail"})
"""Those of the listed names through which an image may be changed in place."""

CLASSES = frozenset(
    "builtins:object collections.abc:Iterable collections.abc:Mapping collections.abc:Sequence numbers:Number "
    "numpy:ndarray PIL.Image:Image".split()
)
"""The classes that may be named, as in `isinstance`, but not called."""

CALLBACKS = {
    **dict.fromkeys("builtins:map builtins:filter collections:defaultdict functools:reduce".split(), 0),
    **dict.fromkeys("itertools:dropwhile itertools:filterfalse itertools:starmap itertools:takewhile".split(), 0),
    **dict.fromkeys("re:sub re:subn .sub .subn itertools:accumulate itertools:groupby".split(), 1),
}
"""Where each of these takes a function, counting a method's own object. Any callable may take one as `key=`."""

MODULES = frozenset(name.partition(":")[0] for name in RULES if ":" in name) | {"os", "urllib"}
"""The modules that a function may import as it runs."""


def listed_name(target: object) -> str | None:
    """Returns the name under which this very object is on the list."""
    key = _key(target)
    for name in _names_by_key(frozenset(MODULES & sys.modules.keys())).get(key, ()):
        # The module's attribute may have been replaced, before or after the list was drawn up.
        if _key(resolve(name)) == key and not _is_users(target):
            return name
    return None


def resolve(name: str) -> Any:
    module, _, path = name.partition(":")
    found = sys.modules.get(module)
    for attribute in path.split("."):
        found = getattr(found, attribute, None)
    return found


def most_inputs(name: str) -> int:
    """Returns how many arguments a callable may be given by position before one could be an array to write to."""
    found = resolve(name) if ":" in name else None
    return found.nin if isinstance(found, np.ufunc) else 2


@lru_cache(maxsize=8)
def _names_by_key(loaded: frozenset[str]) -> dict[object, list[str]]:
    names: dict[object, list[str]] = {}
    for name in (*RULES, *CLASSES):
        if (found := resolve(name)) is not None:
            names.setdefault(_key(found), []).append(name)
    return names


def _key(target: Any) -> object:
    """Returns a key for the object. `id` will not do for a class's method, which is new at each lookup."""
    if type(target) is BuiltinMethodType and isinstance(target.__self__, type):
        return id(target.__self__), target.__name__
    return id(target)


def _is_users(target: Any) -> bool:
    if isinstance(target, FunctionType):
        return is_users_file(target.__code__.co_filename)
    cls = target if isinstance(target, type) else type(target)
    return cls.__module__ == "unittest.mock" or is_users_module(sys.modules.get(cls.__module__))
