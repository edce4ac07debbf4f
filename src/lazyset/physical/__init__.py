"""Running plans: by row number in `access`, and as resumable streams in `streams`."""
