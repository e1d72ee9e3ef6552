"""Second stage: count words and phrases, with the token blocks spilled to disk."""
