"""Tables as people save them: their formats, and the spellings of their cells."""
