"""Format-independent building blocks and the base class for presenting a report."""
