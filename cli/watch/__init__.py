"""`fumehood watch`: a live view of the sessions in a terminal. Internal."""
