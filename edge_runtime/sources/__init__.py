"""Where captures and triggers come from."""
