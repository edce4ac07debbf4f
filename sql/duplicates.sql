-- The values that more than one row has, the most repeated first, with the numbers of those rows.
-- Reads `self(value)`.
select value, count(*) as count, list(row order by row) as rows
from (select value, row_number() over () - 1 as row from self)
where value is not null
group by value
having count(*) > 1
order by count desc, min(row)
