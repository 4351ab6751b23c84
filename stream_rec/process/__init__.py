"""What the whole process shares: its limits, its log and a fair lock."""
