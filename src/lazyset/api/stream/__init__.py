"""`IterableDataset`: a plan that is read from start to end, and can stop and resume at any row."""

from lazyset.api.analytics import Analytics
from lazyset.api.display import StreamDisplay
from lazyset.api.exploring import StreamExploring
from lazyset.api.pushing import Pushing
from lazyset.api.stream.arranging import Arranging
from lazyset.api.stream.constructing import Constructing
from lazyset.api.stream.exporting import Exporting
from lazyset.api.stream.transforming import Transforming
from lazyset.classes import public_class
from lazyset.compat.absent import AbsentMethods
from lazyset.compat.disguise import AsStream


@public_class
class IterableDataset(
    StreamDisplay, AsStream, Constructing, Transforming, Arranging, Exporting, Analytics, StreamExploring, Pushing
):
    """Rows in order, read as they are wanted. Get one from `load_dataset(streaming=True)` or `to_iterable_dataset`.

    A method returns a new stream. Its steps run on every pass, and no rows are kept between passes. The examples of the
    methods use this `stream`:

    >>> stream = IterableDataset.from_dict({"id": range(6)}, num_shards=2)
    >>> list(stream.filter("id > 3"))
    [{'id': 4}, {'id': 5}]
    """

    from_spark = staticmethod(AbsentMethods.from_spark)
