"""From the arguments of `load_dataset` to the plans of a dataset's splits."""
