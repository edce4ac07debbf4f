"""`Dataset`, put together from a class for each topic."""

from lazyset.api.dataset.constructing import Constructing
from lazyset.api.dataset.curating import Curating
from lazyset.api.dataset.exporting import Exporting
from lazyset.api.dataset.generating import Generating
from lazyset.api.dataset.importing import Importing
from lazyset.api.dataset.querying import Querying
from lazyset.api.dataset.reading import Reading
from lazyset.api.dataset.relating import Relating
from lazyset.api.dataset.reshaping import Reshaping
from lazyset.api.dataset.saving import Saving
from lazyset.api.dataset.searching import Searching
from lazyset.api.dataset.selecting import Selecting
from lazyset.api.dataset.transforming import Transforming
from lazyset.api.display import DatasetDisplay
from lazyset.api.exploring import DatasetExploring
from lazyset.api.pushing import Pushing
from lazyset.classes import public_class
from lazyset.compat.absent import AbsentMethods
from lazyset.compat.disguise import AsDataset


@public_class
class Dataset(
    DatasetDisplay,
    AsDataset,
    Constructing,
    Importing,
    Generating,
    Reading,
    Selecting,
    Transforming,
    Reshaping,
    Querying,
    DatasetExploring,
    Curating,
    Relating,
    Searching,
    Exporting,
    Saving,
    Pushing,
    AbsentMethods,
):
    """Numbered rows, described by a plan. A method returns a new dataset, and rows are computed when they are read.

    Work that waits for its rows to be read is called deferred. A method that needs final types, or the number of rows,
    finishes it first, and says so. The examples of the methods use this `ds`:

    >>> ds = Dataset.from_dict({"id": [0, 1, 2], "text": ["a fox", "the jay", "a fox"], "lang": ["en", "en", "de"]})
    >>> ds.filter("id > 0").sort("text")["id"]
    Column([2, 1])
    """
