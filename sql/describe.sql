-- One column in one row: its nulls, distinct values, range, and how its measure is spread.
-- Reads `measured(value, shown, measure)`. `shown` is the value where it can be put in order and printed.
-- `measure` is a number's own value, a moment's seconds, or the length of a text, a list or some bytes.
with totals as (
    select
        count(*) - count(value) as nulls,
        -- Hashes take far less memory than long texts, and two of 64 bits as good as never collide.
        count(distinct hash(value)) filter (value is not null) as "distinct",
        min(shown)::varchar as min,
        max(shown)::varchar as max
    from measured
),
finite as materialized (
    select measure from measured where isfinite(measure)
),
spread as (
    select
        min(measure) as low,
        max(measure) as high,
        sum(measure / (select count(*) from finite)) as mean,
        quantile_disc(measure, [0.05, 0.5, 0.95]) as quantiles,
        -- A few whole numbers get a bar each.
        if(bool_and(measure = floor(measure)), least(high - low + 1, $bars), $bars)::integer as bars
    from finite
),
counted as (
    select
        -- Halved, so that the widest range of doubles does not overflow.
        if(high = low, 0, least(floor((measure / 2 - low / 2) / (high / 2 - low / 2) * bars), bars - 1)) as bar,
        count(*) as rows
    from finite, spread
    group by bar
),
histogram as (
    select list(coalesce(rows, 0) order by bar) as histogram
    from (select unnest(range(bars)) as bar from spread where low is not null)
    left join counted using (bar)
)
select nulls, "distinct", min, max, mean, quantiles[1] as p5, quantiles[2] as p50, quantiles[3] as p95, histogram
from totals, spread, histogram
