"""The commands and their flags."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable
from typing import NoReturn

import lazyset
from lazyset.cli import cache, convert, looking, query, running, values
from lazyset.cli.messages import UsageError
from lazyset.io.discovery.layout import format_names

_SOURCE = "a file, a glob, a folder, a URL or a Hub id; several files are read as one split"
_OPERANDS = {"sql": "QUERY SOURCE...", "diff": "OLD NEW", "convert": "SOURCE... DEST"}
_EXAMPLES = """\
examples:
  lazyset head reviews.csv -o sep=';'
  lazyset describe ./reviews --split test
  lazyset sql 'select lang, count(*) from self group by 1' 'corpus/*.parquet'
  lazyset convert corpus.jsonl.gz out/ --max-shard-size 300MB
  lazyset check ./corpus

exit codes: 0 done, 1 bad data or query, 2 wrong usage, 130 interrupted"""


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="lazyset",
        description="Look at, query, convert and check any dataset that load_dataset reads.",
        epilog=_EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"lazyset {lazyset.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, run: Callable[[Namespace], int], summary: str, stream: bool | None) -> ArgumentParser:
        subparser = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            usage=f"%(prog)s [options] {_OPERANDS.get(name, 'SOURCE...')}",
            prog=f"lazyset {name}",
            allow_abbrev=False,
        )
        subparser.set_defaults(run=run)
        _add_reading(subparser, stream)
        if name != "sql":
            subparser.add_argument("sources", nargs="+", metavar="SOURCE", help=_SOURCE)
        if name != "convert":
            _add_format(subparser)
        subparser.add_argument("--traceback", action="store_true", help="show where an error came from")
        return subparser

    head = command("head", looking.head, "print the first rows", stream=True)
    head.add_argument("-n", "--rows", type=values.count, default=10, metavar="N", help="how many (default: 10)")
    command("schema", looking.schema, "print each column's type", stream=True)
    command("describe", looking.describe, "print each column's nulls, range and spread", stream=False)
    _add_query(command("sql", query.sql, "run a DuckDB SELECT", stream=False))
    _add_diff(command("diff", query.diff, "list the rows that were added, removed or changed", stream=False))
    _add_writing(command("convert", convert.convert, "write as Parquet, JSON Lines, JSON or CSV", stream=False))
    command("check", looking.check, "read everything, and list every bad file and schema conflict", stream=None)
    summary = "run a Python program with `datasets` switched to lazyset"
    commands.add_parser("run", help=summary, description=f"{summary.capitalize()}.", usage=running.USAGE)
    _add_cache(commands.add_parser("cache", help="list or clear the cache", prog="lazyset cache", allow_abbrev=False))
    return parser


def _add_cache(parser: ArgumentParser) -> None:
    parser.set_defaults(run=cache.cache, traceback=False)
    add = parser.add_argument
    add("action", nargs="?", choices=["list", "clear"], default="list", help="clear leaves what a live dataset uses")
    add("names", nargs="*", metavar="NAME", help="only these entries")
    add("--shared", nargs="?", const="", metavar="URL", help="a cluster's storage instead (default: LAZYSET_SHARED)")
    _add_format(parser)


def _add_format(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=["table", "jsonl", "csv"], help="default: table on a terminal, else jsonl")


def _add_reading(parser: ArgumentParser, stream: bool | None) -> None:
    add = parser.add_argument_group("reading").add_argument
    add("--split", type=values.text, help="a split, or an expression such as 'train[:100]+test'")
    add("--config", type=values.text, metavar="NAME", help="a config of the dataset's card")
    add("--revision", metavar="REF", help="a branch, tag or commit of a Hub dataset")
    add(
        "-i",
        "--input-format",
        choices=format_names(),
        metavar="FORMAT",
        help="where the extension does not tell: %(choices)s",
    )
    add(
        "-o",
        "--option",
        dest="options",
        action="append",
        default=[],
        type=values.option,
        metavar="NAME=VALUE",
        help="an option of load_dataset, such as sep=';', columns=id,text or union_by_name=true; may be repeated",
    )
    if stream is not None:
        add(
            "--stream",
            action=BooleanOptionalAction,
            default=stream,
            help="take the types from the first rows and cache nothing, or else convert text files into the cache "
            f"first (default: {'--stream' if stream else '--no-stream'})",
        )


def _add_query(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("query", metavar="QUERY", help="the SQL, or @FILE to read it from a file, or - for standard input")
    add(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a file, a glob, a folder, a URL or a Hub id. One source is the table `self`, and its splits are tables "
        "too. Each of several is named by NAME=SOURCE or by its stem, and its splits NAME_SPLIT",
    )
    add(
        "-p",
        "--param",
        dest="params",
        action="append",
        default=[],
        type=values.parameter,
        metavar="NAME=VALUE",
        help="the value of $NAME, as JSON or else as text; may be repeated",
    )
    add("--functions", metavar="FILE.py", help="run this Python file, and let the query call its annotated functions")
    _add_max_rows(parser)


def _add_diff(parser: ArgumentParser) -> None:
    help = "a key, which tells each row apart; may be repeated (default: the row's number)"
    parser.add_argument("--on", action="append", default=[], metavar="COLUMN", help=help)
    _add_max_rows(parser)


def _add_max_rows(parser: ArgumentParser) -> None:
    help = "where a table stops (default: 40; 0 for all)"
    parser.add_argument("--max-rows", type=values.count, default=40, metavar="N", help=help)


def _add_writing(parser: ArgumentParser) -> None:
    parser.add_argument("destination", metavar="DEST", help="a file, or a folder for every split and for shards")
    group = parser.add_argument_group("writing")
    group.add_argument("--to", choices=convert.FORMATS, help="default: by the extension, and parquet for a folder")
    shards = group.add_mutually_exclusive_group().add_argument
    shards("--max-shard-size", type=values.size, metavar="SIZE", help="of a shard's rows in memory, such as 300MB")
    shards("--num-shards", type=values.positive, metavar="N", help="for each split")
    group.add_argument("--overwrite", action="store_true", help="replace the file, or the shards of the same splits")
    group.add_argument(
        "-w",
        "--write-option",
        dest="write_options",
        action="append",
        default=[],
        type=values.option,
        metavar="NAME=VALUE",
        help="an option of the writer, such as compression=zstd; may be repeated",
    )
