"""The rewrites from a user's model to scheduled blocks. `order` lists them."""
