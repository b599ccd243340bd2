"""From pixels to a verdict: field, anatomy, quality and findings. Nothing here does I/O."""
