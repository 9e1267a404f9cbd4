"""Tab completion. The scripts know no command or flag: at each Tab they ask `line.py`. Internal."""
