"""Labels by name, and `Json` by its values, in SQL and in Polars."""

import json
import operator
import random

import polars as pl
import pytest

import lazyset
from lazyset import ClassLabel, Dataset, Features, Json, List, Value
from lazyset.errors import DataWarning, QueryError

STARS, PETS = ClassLabel(names=["1", "2", "3"]), ClassLabel(names=["cat", "dog", "it's"])
OTHER = ClassLabel(names=["ant", "dog", "cat"])


@pytest.fixture(scope="module")
def pets():
    kinds = [0, 1, 2, None, -1]
    columns = {"id": range(5), "kind": kinds, "stars": [0, 1, 2, 0, 1], "other": [2, 1, 0, 0, 0]}
    columns |= {
        "word": ["cat", "cat", "?", None, "1"],
        "tags": [[0, 1], [1], [], None, [2]],
        "s": [{"k": k} for k in kinds],
    }
    features = {
        "kind": PETS,
        "stars": STARS,
        "other": OTHER,
        "word": Value("string"),
        "tags": List(PETS),
        "s": {"k": PETS},
    }
    return Dataset.from_dict(columns, Features(id=Value("int64"), **features))


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ("stars = '1'", [0, 3]),
        ("stars = 1", [1, 4]),
        ("stars = '0'", [0, 3]),
        ("'3' > stars and stars >= '2'", [1, 4]),
        ("stars between '2' and '3'", [1, 2, 4]),
        ("kind = 'it''s'", [2]),
        ("kind not in ('cat', 'dog')", [2, 4]),
        ("stars in ['1', '3']", [0, 2, 3]),
        ("kind is distinct from 'cat'", [1, 2, 3, 4]),
        ("case stars when '1' then true else false end", [0, 3]),
        ("kind like 'd%' or upper(kind) = 'CAT'", [0, 1]),
        ("kind = word", [0]),
        ("stars = lower(word)", []),
        ("stars = id % 2", [0, 1]),
        ("kind = other", [0, 1]),
        ("s.k = 'dog' and s['k'] = 'dog'", [1]),
        ("list_contains(tags, 'dog')", [0, 1]),
        ("'cat' in tags or tags[1] = 'it''s'", [0, 4]),
        ("tags = ['dog'] or list_has_any(tags, ['cat'])", [0, 1]),
        ("len([t for t in tags if t = 'dog']) = 1", [0, 1]),
        ("coalesce(kind, 'dog') = 'dog'", [1, 3]),
        ("nullif(stars, '1') is null", [0, 3]),
        ("kind in (select other from self where id = 0)", [0]),
        ("kind in (select word from self where id = 0)", [0]),
        ("(stars, kind) = ('1', 'cat')", [0]),
        ("(stars, id) in (('1', 3), ('3', 2))", [2, 3]),
        ("greatest(stars, '2') = '2'", [0, 1, 3, 4]),
        ("try(stars) = '1'", [0, 3]),
        ("list_max(tags) = 'dog' and list_concat(tags, tags)[1] = 'cat'", [0]),
        ("kind.upper() = 'DOG' or tags.list_contains('it''s')", [1, 4]),
        ("word.upper() = 'CAT'", [0, 1]),
        ("left(word, stars) = 'c'", [1]),
        ("exists (select 1 where stars = '3')", [2]),
        (pl.col("stars") == "1", [0, 3]),
        (pl.col("stars") > "2", [2]),
        (pl.col("stars").is_in(["1", "3"]), [0, 2, 3]),
        (pl.col("stars").is_between(pl.lit("2"), pl.lit("3")), [1, 2, 4]),
        (pl.col("kind") == pl.col("word"), [0]),
        (pl.col("kind") == pl.col("other"), [0, 1]),
        (pl.col("kind").str.starts_with("d"), [1]),
        (pl.col("s").struct.field("k") == "dog", [1]),
        (pl.col("tags").list.contains("dog"), [0, 1]),
        (pl.col("tags").list.eval(pl.element() == "cat").list.any(), [0]),
        (pl.col("kind").fill_null("dog") == "dog", [1, 3]),
    ],
    ids=str,
)
def test_text_beside_a_label_is_a_class_name(pets, condition, ids):
    assert pets.filter(condition)["id"] == ids
    if isinstance(condition, str):
        assert pets.sql(f"select id from self where {condition} order by id")["id"] == ids
    if "select" not in str(condition):
        assert list(pets.to_iterable_dataset().filter(condition)["id"]) == ids


@pytest.mark.parametrize(
    ("query", "params", "expected"),
    [
        ("select id from self where stars = $s", {"s": "1"}, [0, 3]),
        ("select id from self where stars = ? and id > ?", ["1", 0], [3]),
        ("select id from self where stars = any(['1'])", None, [0, 3]),
        ("select id from self where stars in $s", {"s": ["3"]}, [2]),
        ("with t as (select id, stars as y from self) select id from t where y = '3'", None, [2]),
        ("select min(id), stars as y from self group by y having y = '3'", None, [2]),
        ("select id from (select id, s.* from self) where k = 'dog'", None, [1]),
        ("select id from (select columns(*) from self) where stars = '3'", None, [2]),
        ("select id from (unpivot (select id, stars from self) on stars) where value = '3'", None, [2]),
        (
            "select id from (unpivot (select id, stars from self) on id into name n value id) where stars = '3'",
            None,
            [2],
        ),
        ("select count(*) filter (stars = '1') from self", None, [2]),
        ("select a.id from self a join self b on a.kind = b.other and b.id = 0", None, [0]),
        ("select id from self, unnest(tags) t(tag) where tag = 'cat'", None, [0]),
        ("select id from self order by stars = '3' desc, id limit 1", None, [2]),
    ],
)
def test_names_work_in_every_clause(pets, query, params, expected):
    result = pets.sql(query, params)
    assert result[result.column_names[0]] == expected


@pytest.mark.parametrize("condition", ["kind = 'cta'", "kind in ('cat', 'cta')", pl.col("kind") == "cta"], ids=str)
def test_text_that_is_no_class_lists_the_names(pets, condition):
    with pytest.raises(QueryError, match=r"'cta' is not a class: the names are \['cat', 'dog'"):
        pets.filter(condition)


@pytest.mark.parametrize(
    "query",
    [
        "select kind from self union all select other from self",
        "select coalesce(kind, other) from self",
        "select kind < other from self",
        "unpivot self on kind, other",
        "from self join (select other as kind from self) using (kind)",
    ],
)
def test_unlike_classes_are_never_mixed(pets, query):
    with pytest.raises(QueryError, match="numbered differently"):
        pets.sql(query)


@pytest.mark.parametrize(
    "query",
    [
        "from self join (select word as stars from self where id = 4) using (stars)",
        "select stars from self union all select word from self",
    ],
)
def test_text_is_not_taken_for_class_numbers(pets, query):
    with pytest.raises(QueryError, match="mix text with a ClassLabel"):
        pets.sql(query)


@pytest.mark.parametrize(
    "query",
    ["select stars from self union all select '1'", "from self join (values ('1')) v(stars) using (stars)"],
)
def test_a_name_that_is_written_out_is_not_mixed_with_class_numbers(pets, query):
    with pytest.raises(QueryError, match="would mix text with a ClassLabel"):
        pets.sql(query)
    assert pets.sql("select id from self join (values ('1')) v(t) on stars = t order by id")["id"] == [0, 3]


def test_the_advice_for_unlike_classes_keeps_the_names(pets):
    old, new = pets.select_columns("kind").take(3), pets.select_columns("other").rename_column("other", "kind")
    with pytest.raises(ValueError, match="align_labels_with_mapping") as caught:
        lazyset.concatenate_datasets([old, new])
    call = str(caught.value).partition("Call ")[2].partition(" on each")[0]
    both = lazyset.concatenate_datasets([eval(f"rows.{call}", {"rows": rows}) for rows in (old, new)])
    assert both.decode_labels()["kind"] == ["cat", "dog", "it's", "cat", "dog", "ant", "ant", "ant"]
    with pytest.raises(ValueError, match="decode_labels"):
        lazyset.interleave_datasets([rows.to_iterable_dataset().map(lambda row: {"n": 1}) for rows in (old, new)])
    with pytest.warns(DataWarning, match="'cat' become 'ant'"):
        old.cast_column("kind", OTHER)


@pytest.mark.parametrize(
    "expression",
    [
        "case when id in (0, 3) then 'dog' else kind end",
        "if(id = 0, 1, coalesce(kind, 'dog'))",
        pl.when(pl.col("id").is_in([0, 3])).then(pl.lit("dog")).otherwise("kind"),
        pl.col("kind").fill_null("dog").replace("cat", "dog"),
        pl.col("kind").fill_null(1).replace({0: 1}),
    ],
    ids=str,
)
def test_choosing_keeps_the_label(pets, expression):
    fixed = pets.with_columns(kind=expression)
    assert (fixed.features["kind"], fixed["kind"]) == (PETS, [1, 1, 2, 1, -1])


def test_a_number_that_is_no_class_gives_plain_numbers(pets):
    for expression in ["coalesce(kind, 99)", pl.col("kind").fill_null(99)]:
        assert pets.with_columns(kind=expression).features["kind"] == Value("int64")


def test_a_map_may_return_names_among_numbers(pets):
    def correct(row):
        return {"stars": "3" if row["id"] == 0 else row["stars"], "tags": ["dog", 0]}

    fixed = pets.map(correct)
    assert (fixed.features, fixed["stars"], fixed[0]["tags"]) == (pets.features, [2, 1, 2, 0, 1], [1, 0])


def test_labels_are_decoded_at_any_depth(pets):
    for rows in (pets, pets.to_iterable_dataset()):
        first, *_, unknown, unlabelled = rows.decode_labels()
        assert (first["kind"], first["stars"], first["tags"], first["s"]) == ("cat", "1", ["cat", "dog"], {"k": "cat"})
        assert (unknown["kind"], unknown["tags"], unlabelled["kind"]) == (None, None, None)
    assert pets.decode_labels("stars").features == pets.features | {"stars": Value("string")}


VALUES = ["B", "12", "é", 12, 12.0, 9, 10.5, -3, 2**60, 2**60 + 1, True, None, [1], {"a": "B"}]
OPERATORS = {"=": operator.eq, "<>": operator.ne, ">": operator.gt, "<=": operator.le}


@pytest.mark.parametrize("symbol", OPERATORS)
@pytest.mark.parametrize("other", ["B", "12", "é", 12, 9.5])
def test_json_compares_as_its_values_do(symbol, other):
    compare, rows = OPERATORS[symbol], Dataset.from_dict({"v": VALUES}, Features(v=Json()))

    def answer(value):
        is_alike = isinstance(value, str) if isinstance(other, str) else type(value) in (int, float)
        return None if value is None or not (is_alike or symbol in ("=", "<>")) else compare(value, other)

    for expression in (f"v {symbol} {other!r}", compare(pl.col("v"), other)):
        assert rows.with_columns(found=expression)["found"] == list(map(answer, VALUES))


@pytest.fixture(scope="module")
def chats():
    turns = [
        [{"role": "user", "content": "time?"}, {"role": "bot", "calls": [{"name": "clock"}]}],
        [{"role": "bot"}],
        [],
    ]
    metas = [
        {"words": 10, "ok": True, "tags": ["a", 1], "a/b": 2**60 + 1},
        {"words": 9, "tags": "bad"},
        {"words": "many"},
    ]
    columns = {"id": range(3), "messages": turns, "whole": turns, "meta": metas}
    return Dataset.from_dict(columns, Features(id=Value("int64"), messages=List(Json()), whole=Json(), meta=Json()))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("messages[1].role", ["user", "bot", None]),
        ("whole[1].role", ["user", "bot", None]),
        ("whole[-1]['calls'][1].name", ["clock", None, None]),
        ("meta.words", [10, 9, "many"]),
        ("meta.words > 9", [True, False, None]),
        ("meta.words between 9 and 9.5", [False, True, None]),
        ("meta.words in (9, 'many')", [False, True, True]),
        ("meta.words = id + 10", [True, False, False]),
        (f'meta."a/b" = {2**60}', [False, None, None]),
        ("meta.words * 2", [20.0, 18.0, None]),
        ("meta.words::varchar", ["10", "9", "many"]),
        ("try_cast(meta.words as int)", [10, 9, None]),
        ("upper(messages[1].role) || '!'", ["USER!", "BOT!", None]),
        ("messages[1].role like 'us%'", [True, False, None]),
        ("len(whole)", [2, 1, 0]),
        ("length(messages[1].content)", [5, None, None]),
        ("'a' in meta.tags", [True, True, None]),
        ("list_contains(meta.tags, 1)", [True, None, None]),
        ("coalesce(messages[1].content, 'none')", ["time?", "none", "none"]),
        ("[m.role for m in whole if m.role <> 'user']", [["bot"], ["bot"], []]),
        ("list_transform(messages, lambda m: m.role = 'bot')", [[False, True], [True], []]),
        ("meta ->> 'words'", ["10", "9", "many"]),
    ],
)
def test_sql_looks_into_json(chats, expression, expected):
    assert chats.with_columns(found=expression)["found"] == expected
    assert chats.sql(f"select {expression} as found from self")["found"] == expected


def test_json_is_filtered_sorted_grouped_and_unnested_by_value(chats):
    assert chats.filter("meta.ok")["id"] == [0]
    for order in ("meta.words", "w", "2"):
        assert chats.sql(f"select id, meta.words as w from self order by {order}")["id"] == [1, 0, 2]
    assert chats.sql("select meta.words, id from self order by all")["id"] == [1, 0, 2]
    assert chats.sql("select arg_max(id, meta.words) as id from self where id < 2")["id"] == [0]
    assert chats.sort("meta.words")["id"] == [1, 0, 2]
    assert chats.sql("select min(meta.words), sum(meta.words) from self")[0] == {
        "min(meta.words)": 9,
        "sum(meta.words)": 19,
    }
    roles = chats.sql("select m.role, count(*) as n from (select unnest(whole) as m from self) group by 1 order by 1")
    assert roles[:] == {"role": ["bot", "user"], "n": [2, 1]}


def test_polars_says_how_to_look_into_json(chats):
    with pytest.raises(QueryError, match="SQL text"):
        chats.filter(pl.col("meta").struct.field("words") > 9)
    assert chats.filter(pl.col("meta").str.json_path_match("$.words") == "9")["id"] == [1]


@pytest.mark.parametrize("seed", range(3))
def test_any_text_stays_text_as_a_class_name_or_a_field(seed):
    rng = random.Random(seed)
    names = list(dict.fromkeys("".join(rng.choices("a'\"\\/~.$[*; -é", k=4)) for _ in range(6)))
    columns = {"y": range(len(names)), "j": [{name: n} for n, name in enumerate(names)]}
    rows = Dataset.from_dict(columns, Features(y=ClassLabel(names=names), j=Json()))
    for number, name in enumerate(names):
        literal = "'" + name.replace("'", "''") + "'"
        assert rows.filter(f"y = {literal} and y like '%' and j[{literal}] = {number}")["y"] == [number], json.dumps(
            name
        )
