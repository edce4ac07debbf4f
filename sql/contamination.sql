-- The training rows that share a run of $n words with a benchmark. Case and punctuation are ignored.
-- Reads `self(value)` and `benchmark(value)`. $word is the pattern of a word. A shorter text matches nothing.
with benchmark_grams as materialized (
    select distinct row, unnest(list_transform(range(len(words) - $n + 1), lambda i: words[i + 1:i + $n])) as gram
    from (
        select row_number() over () - 1 as row, regexp_extract_all(lower(value), $word) as words
        from benchmark
    )
),
known as (
    select gram, list(row) as rows from benchmark_grams group by gram
),
training_grams as (
    select
        row,
        len(words) - $n + 1 as grams,
        generate_subscripts(starts, 1) as place,
        unnest(list_transform(starts, lambda i: words[i + 1:i + $n])) as gram
    from (
        select
            row_number() over () - 1 as row,
            regexp_extract_all(lower(value), $word) as words,
            range(len(words) - $n + 1) as starts
        from self
    )
)
select
    row,
    count(*) as matches,
    count(*) / any_value(grams) as share,
    list_sort(list_distinct(flatten(list(rows)))) as benchmark_rows,
    array_to_string(arg_min(gram, place), ' ') as example
from training_grams
join known using (gram)
group by row
order by row
