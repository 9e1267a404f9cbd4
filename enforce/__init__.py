"""The policy, and the two back ends that hold it. Internal."""
