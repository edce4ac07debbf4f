"""Files as bytes, wherever they are: on disk, in archives, behind HTTP or fsspec, or on the Hub."""
