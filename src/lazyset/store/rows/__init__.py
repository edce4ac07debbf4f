"""Rows that have been decoded or computed: in memory within a budget, and in mapped files beyond it."""
