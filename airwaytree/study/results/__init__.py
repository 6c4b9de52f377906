"""A folder of results: what its files are called, and which of them are a user's."""
