"""SQL in which the feature of a column is not plain to see."""

import pytest

from lazyset import ClassLabel, Dataset, Features, Json, Value
from lazyset.errors import QueryError


@pytest.fixture
def stars():
    features = Features(id=Value("int64"), stars=ClassLabel(names=["1", "2", "3"]))
    return Dataset.from_dict({"id": [0, 1, 2], "stars": [0, 1, 2]}, features)


@pytest.mark.parametrize(
    "query",
    [
        "select * from (select columns('.*') from self) where stars = '1'",
        "select * from self where #2 in ('1', 'x')",
        "select * from query_table('self') where stars > '1'",
        "select * from (select unnest({'s': stars, 'i': id}) from self) where s = '1'",
    ],
)
def test_a_name_that_could_be_a_number_is_refused_where_the_column_is_hidden(stars, query):
    with pytest.raises(QueryError, match="class's name or a number"):
        stars.sql(query).to_list()


def test_plain_columns_and_text_are_compared_as_ever(stars):
    assert stars.sql("select id from self where stars = '1'")["id"] == [0]
    assert stars.sql("select id from self where id = '1'")["id"] == [1]
    assert stars.sql("select id from self where id::varchar = '1' or id / 2 >= '1'")["id"] == [1, 2]


@pytest.mark.parametrize("order", ["v", "1", "all"])
def test_a_union_sorts_json_by_its_values(order):
    rows = Dataset.from_dict({"v": [10, 9, 100]}, Features(v=Json()))
    query = f"with t as (from self) select v from t union all select v from self order by {order} limit 5"
    assert rows.sql(query)["v"] == [9, 9, 10, 10, 100]
