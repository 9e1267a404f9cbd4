"""Records as rows, and the questions that DuckDB answers from them."""
