"""One reader per outside layout. Each yields a `Source`."""
