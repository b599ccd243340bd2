"""Many devices at once, through the broker that they already use."""
