"""Request options, response schemas and serializers that several routes share."""
