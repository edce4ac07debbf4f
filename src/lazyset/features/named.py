"""The base class of every feature but a plain dict."""


class Named:
    @property
    def _type(self) -> str:
        """Programs written for `datasets` tell features apart by this."""
        return type(self).__name__
