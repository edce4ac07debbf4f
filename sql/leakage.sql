-- The values that are in more than one split, in the order of their first appearance.
-- Reads `tagged(value, split, row)`, where `split` is a place in the list $splits.
with by_split as (
    select value, split, count(*) as count, min(row) as first_row
    from tagged
    where value is not null
    group by value, split
)
select value, list($splits[split + 1] order by split) as splits, list(count order by split) as counts
from by_split
group by value
having count(*) > 1
order by min(split), arg_min(first_row, split)
