"""Datasets and streams as HTML: a glimpse is taken of each, and then drawn. The pages have no scripts."""
