"""Decoding, resampling, speech activity, speakers and augmentation."""
