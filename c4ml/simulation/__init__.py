"""Drive outside tools on a design's files."""
