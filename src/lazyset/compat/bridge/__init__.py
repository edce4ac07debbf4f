"""Conversions to and from the objects of `datasets`."""
