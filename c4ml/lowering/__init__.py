"""From primitives on real values to blocks on streams of codes."""
