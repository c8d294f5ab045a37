"""What a graph of primitives asks of its numbers: their ranges, and the errors that the next quantizer can bear."""
