"""Rows for people: one cell formatter, and a notebook's previews as HTML pages that have no scripts."""
