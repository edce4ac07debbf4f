"""Running steps partition by partition: on a cluster, or here if they would not fit in memory.

job.py          a step's tasks and files       sources.py          its result, as a source
partitions.py   cutting an input               exchange.py         sending rows to the partitions that need them
pipelines.py    row-wise steps                 relational.py       sorts, groups, joins and duplicates
lowering.py     which of these a step gets     texts.py            near-duplicates and contamination
shards.py       sharded exports
"""

from lazyset.physical.cluster.lowering import operator_of_exchange
from lazyset.physical.cluster.pipelines import rows_of_pipeline
from lazyset.physical.offloading import offloading

offloading.rows_of_pipeline, offloading.operator_of_exchange = rows_of_pipeline, operator_of_exchange
