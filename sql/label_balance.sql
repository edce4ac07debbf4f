-- How many rows each label has, the commonest first. A class without rows is listed too.
-- Reads `self(value)`, and `classes(value)`, which is empty unless the column is a ClassLabel.
with counted as (
    select value, sum(weight) as count
    from (select value, 1 as weight from self union all select value, 0 from classes)
    group by value
)
select value, count, count / nullif(sum(count) over (), 0) as share
from counted
order by count desc, value
