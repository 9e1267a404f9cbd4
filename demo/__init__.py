"""The lab: one forbidden write in four forms, under Fumehood and under a filter on the command's text."""
