"""The events of an effect log."""

FILE_EVENTS = ("create", "open", "write", "map", "attr", "delete", "rename", "link")
