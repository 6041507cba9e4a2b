"""Image decoding, resampling and flipping."""
