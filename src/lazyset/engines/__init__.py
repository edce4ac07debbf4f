"""Polars and DuckDB: compiling a plan for each, running it, and translating its errors.

The two packages have the same shape. Import them where they are first needed, since the engines load slowly.
"""
