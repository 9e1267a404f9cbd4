"""Rules and their meaning, as functions of plain data. Internal."""
