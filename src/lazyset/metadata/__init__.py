"""What describes a dataset apart from its rows: `DatasetInfo`, and the names and sizes of its splits."""
