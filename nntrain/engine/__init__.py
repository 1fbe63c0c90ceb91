"""Everything that exists only for speed. The mathematics that it follows is in `layers`."""
