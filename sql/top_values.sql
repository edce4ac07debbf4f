-- The commonest values of a column as text, with ties in the order of the values. Reads `items(value)`.
select left(value::varchar, $characters) as shown, count(*) as count
from items
where value is not null
group by value
order by count desc, value
limit $most
