"""Query logic above the stores: query vectors, hybrid ranking and grouping."""
