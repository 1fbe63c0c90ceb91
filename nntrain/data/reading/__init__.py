"""From a source to its rows, and to a schema that reads later data in the same way."""
