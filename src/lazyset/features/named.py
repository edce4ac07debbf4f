"""What every feature but a plain dict has."""


class Named:
    @property
    def _type(self) -> str:
        """Programs written for `datasets` tell features apart by this."""
        return type(self).__name__
