"""What every layer shares: errors, safe text, times. Internal."""
