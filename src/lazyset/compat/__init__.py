"""All that exists only so that lazyset passes for `datasets`."""
