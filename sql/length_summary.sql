-- How long the documents are, in buckets that double in width.
-- Reads the integer column `words` of the table `self`.
select
    (2 ** floor(log2(greatest(words, 1))))::bigint as at_least,
    count(*) as documents,
    sum(words) as words
from self
group by at_least
order by at_least
