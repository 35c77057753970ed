"""Full-text analysis of items and queries."""
