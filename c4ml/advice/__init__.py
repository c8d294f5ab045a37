"""`build`'s warnings: the design is right, but likely not what the user wanted. Each names its remedy."""
