"""The data model: chips, where they lie, and what is said of them."""
