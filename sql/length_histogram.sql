-- How long the values are, in buckets that double in width. Nulls are counted last.
-- Reads `measured(measure)`, the length of each value.
with bucketed as (
    select
        if(measure = 0, 0, 1::bigint << floor(log2(nullif(measure, 0)))::integer) as at_least,
        count(*) as count,
        sum(measure::bigint) as total_length
    from measured
    group by at_least
)
select at_least, if(at_least = 0, 0, 2 * at_least - 1) as at_most, count, total_length
from bucketed
order by at_least
