"""Passing for the classes of `datasets`, for libraries that test `isinstance`."""


class AsDataset:
    pass


class AsStream:
    pass


class AsSplits:
    pass
