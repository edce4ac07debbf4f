"""Opening what `save_to_disk` wrote."""


def load_from_disk() -> None:
    raise NotImplementedError
