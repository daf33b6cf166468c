"""Our reconstruction of RDAClone."""
