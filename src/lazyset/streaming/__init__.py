"""Plans as resumable streams.

Each step is a generator of batches. A batch can name the stream's state after any of its rows, so a state is
taken where rows are delivered, however far ahead the steps beneath have read.
"""
